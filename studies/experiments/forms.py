from django import forms
from django.core.validators import StepValueValidator

from studies.datasets.models import SEED_VALIDATORS
from studies.runs.models import build_range_validators, get_preset_choices
from training.presets import DEFAULT_PRESET

TOTAL_EPOCHS_VALIDATORS = [*build_range_validators(10, 10_000), StepValueValidator(10)]


class PaperForm(forms.Form):
    preset = forms.ChoiceField(label="Model", choices=get_preset_choices, initial=DEFAULT_PRESET)
    total_epochs = forms.IntegerField(initial=100, validators=TOTAL_EPOCHS_VALIDATORS)
    seed = forms.IntegerField(initial=0, min_value=0, validators=SEED_VALIDATORS)
    cross_validate = forms.BooleanField(
        label="Cross-validate", required=False, help_text="Five folds, and five times the work."
    )
