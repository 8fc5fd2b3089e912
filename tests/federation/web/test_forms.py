import re

import pytest
from django import forms
from django.db import models

from federation.accounts.models import Invitation


def get_blank_option_labels(form):
    return re.findall(r'<option value=""[^>]*>([^<]*)', form.render())


@pytest.mark.parametrize(
    ("required", "initial", "expected"),
    [(False, None, ["None"]), (True, None, ["Choose…"]), (True, "steward", [])],
)
def test_blank_option_label_depends_on_required_and_initial(required, initial, expected):
    form = forms.Form(initial={"role": initial})
    form.fields["role"] = models.CharField(choices={"steward": "Steward"}).formfield(
        required=required
    )
    assert get_blank_option_labels(form) == expected


@pytest.mark.django_db
@pytest.mark.parametrize(("options", "expected"), [({}, "None"), ({"empty_label": "All"}, "All")])
def test_model_choice_field_keeps_custom_empty_label(options, expected):
    form = forms.Form()
    form.fields["invitation"] = forms.ModelChoiceField(
        Invitation.objects.all(), required=False, **options
    )
    assert get_blank_option_labels(form) == [expected]
