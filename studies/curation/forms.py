from typing import Any

from django import forms

from preprocessing.reasons import FLAGS
from studies.curation.models import DECISION_REASON_LABELS, DecisionAction, Rules
from studies.curation.rules import (
    CONFIGURABLE_REASONS,
    MINIMUM_STANDARD_FIELDS,
    RULE_FIELDS,
    list_rule_fields,
)
from training.outcomes import Outcome

MAX_ID_DIGITS = 18  # Every matching number fits a 64-bit primary key.


class RulesForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Rules
        fields = RULE_FIELDS

    def __init__(self, data: Any, *, instance: Rules, outcome: Outcome) -> None:
        super().__init__(data, instance=instance)
        self.fields = {name: self.fields[name] for name in list_rule_fields(outcome)}

    def get_fieldsets(self) -> list[tuple[str, list[forms.BoundField]]]:
        reasons = [reason for reason in CONFIGURABLE_REASONS if reason in self.fields]
        return [
            (
                "From labels and tags",
                [self[name] for name in reasons if name not in FLAGS],
            ),
            (
                "Flags from the pixels",
                [self[name] for name in reasons if name in FLAGS],
            ),
            ("Minimum standard", [self[name] for name in MINIMUM_STANDARD_FIELDS]),
        ]


class IdListField(forms.TypedMultipleChoiceField):
    def valid_value(self, value: Any) -> bool:
        return bool(value.isascii() and value.isdecimal() and len(value) <= MAX_ID_DIGITS)


class DecisionForm(forms.Form):
    action = forms.ChoiceField(
        choices=[
            (value, label)
            for value, label in DecisionAction.choices
            if value != DecisionAction.CORRECT
        ]
    )
    ground = forms.ChoiceField(label="Reason", choices={"": "Choose…"} | DECISION_REASON_LABELS)
    note = forms.CharField(label="Note (optional)", max_length=300, required=False)
    images = IdListField(coerce=int, required=False)
    everything = forms.BooleanField(required=False)
