from django import forms

from studies.datasets.models import FREEZE_FIELDS, Dataset


class FreezeForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Dataset
        fields = FREEZE_FIELDS
