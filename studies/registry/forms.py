from typing import Any

from django import forms

from studies.registry.models import ModelVersion


class ModelNameForm(forms.Form):
    name = ModelVersion._meta.get_field("name").formfield()


def build_choice_form(data: Any, field_name: str, label: str, queryset: Any) -> forms.Form:
    """Return a form with one required choice from `queryset`."""
    form = forms.Form(data or None)
    form.fields[field_name] = forms.ModelChoiceField(queryset, label=label, empty_label=None)
    return form
