from collections.abc import Iterator
from typing import Any

from django import forms
from django.db.models import QuerySet

from federation.hospitals.models import Hospital
from studies.core.models import Study
from studies.core.services import TestOnlyByHospital

PARTICIPATION_CHOICES = [
    ("", "Not in this study"),
    ("train", "Trains and tests"),
    ("test", "Test-only"),
]


class HospitalsForm(forms.Form):
    """A form with one participation field for each of `hospitals`."""

    def __init__(
        self, data: Any, *, hospitals: QuerySet[Hospital], study: Study | None = None
    ) -> None:
        super().__init__(data)
        self._hospital_by_field = {f"hospital_{hospital.pk}": hospital for hospital in hospitals}
        initial_choices = {}
        if study:
            for hospital_id, test_only in study.participations.values_list("hospital", "test_only"):
                initial_choices[hospital_id] = "test" if test_only else "train"
        for field_name, hospital in self._hospital_by_field.items():
            self.fields[field_name] = forms.ChoiceField(
                label=hospital.name,
                choices=PARTICIPATION_CHOICES,
                required=False,
                initial=initial_choices.get(hospital.pk, ""),
            )

    def iter_hospital_fields(self) -> Iterator[tuple[Hospital, forms.BoundField]]:
        for field_name, hospital in self._hospital_by_field.items():
            yield hospital, self[field_name]

    @property
    def selected_hospitals(self) -> TestOnlyByHospital:
        return {
            hospital: self.cleaned_data[field_name] == "test"
            for field_name, hospital in self._hospital_by_field.items()
            if self.cleaned_data[field_name]
        }


class StudyForm(HospitalsForm):
    name = Study._meta.get_field("name").formfield()
    description = Study._meta.get_field("description").formfield(
        label="Purpose (optional)", widget=forms.Textarea({"rows": 3})
    )
