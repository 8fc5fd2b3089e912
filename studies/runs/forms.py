from typing import Any

from django import forms
from django.db.models import QuerySet

from federation.hospitals.models import Hospital
from studies.datasets.models import Dataset
from studies.runs.models import Run, RunState, get_dataset_outcome
from studies.runs.run_config import QUORUM_FIELDS, SETTING_FIELDS, apply_defaults
from training.outcomes import LabelGrouping, PredictionTarget
from training.presets import DEFAULT_PRESET, PRESETS
from training.strategies.table import STRATEGIES
from training.trainers.base import Trainer
from training.trainers.table import TRAINERS, select_trainer_class

BASIC_FIELDS = (
    *("mode", "hospital", "task", "rounds"),
    *("local_epochs", "learning_rate", "batch_size", "seed"),
)
HIDDEN_FIELDS = ("preset", "engine", "fine_tune", "trainer", "start_from")


class LaunchForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Run
        fields = [name for name in SETTING_FIELDS if name != "fold"]
        widgets = dict.fromkeys(HIDDEN_FIELDS, forms.HiddenInput)

    def __init__(self, data: Any, *, dataset: Dataset, query: Any) -> None:
        """Initialise the form from `query`.

        `query` may name a `preset`, `engine` or `trainer`, or a run to `clone` or `continue`.
        """
        runs = Run.objects.filter(dataset__study=dataset.study_id)
        super().__init__(data, initial=_build_initial_values(runs, query))
        fields: Any = self.fields
        training_hospitals = dataset.partitions.filter(test_only=False).values("hospital")
        fields["hospital"].queryset = Hospital.objects.filter(pk__in=training_hospitals)
        fields["hospital"].empty_label = "All"
        fields["hospital"].help_text = "Only if one is to train alone."
        fields["start_from"].queryset = runs.filter(state=RunState.COMPLETED)
        outcome = get_dataset_outcome(dataset)
        fields["task"].choices = [
            (grouping.value, PredictionTarget(outcome, grouping).title)
            for grouping in LabelGrouping
        ]
        trainer_class = self._select_trainer_class()
        fields["strategy"].choices = [
            (name, strategy_class.label)
            for name, strategy_class in STRATEGIES.items()
            if trainer_class.supports_strategy(strategy_class)
        ]
        for name in trainer_class.unused_settings:
            if name not in HIDDEN_FIELDS:
                del fields[name]

    @property
    def is_fine_tuned(self) -> bool:
        return str(self["fine_tune"].value()) == "True"

    @property
    def basic_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in BASIC_FIELDS if name in self.fields]

    @property
    def quorum_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in QUORUM_FIELDS]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        other_names = BASIC_FIELDS + QUORUM_FIELDS
        return [field for field in self.visible_fields() if field.name not in other_names]

    def has_advanced_errors(self) -> bool:
        return any(field.errors for field in self.advanced_fields)

    def _select_trainer_class(self) -> type[Trainer]:
        """Return the trainer class for the unvalidated form values, ignoring invalid values."""
        trainer, preset = self["trainer"].value(), self["preset"].value()
        return select_trainer_class(
            {
                "trainer": trainer if trainer in TRAINERS else "",
                "preset": preset if preset in PRESETS else "",
                "engine": self["engine"].value(),
                "fine_tune": self.is_fine_tuned,
            }
        )


class QuorumForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Run
        fields = QUORUM_FIELDS


def _build_initial_values(runs: QuerySet[Run], query: Any) -> dict[str, Any]:
    run_id = query.get("clone") or query.get("continue") or ""
    if run_id.isascii() and run_id.isdecimal() and (run := runs.filter(pk=run_id[:18]).first()):
        values = {name: run.serializable_value(name) for name in SETTING_FIELDS}
        if "continue" in query:
            values["start_from"] = run.pk
        return values
    if query.get("trainer") in TRAINERS:
        return apply_defaults({"trainer": query["trainer"]})
    if query.get("engine"):
        settings = {"engine": query["engine"]}
    else:
        preset = query.get("preset") if query.get("preset") in PRESETS else DEFAULT_PRESET
        fine_tune = "fine_tune" in query and bool(PRESETS[preset].fine_tuning_trainer)
        settings = {"preset": preset, "fine_tune": fine_tune}
    # The launch selects the trainer from the submitted preset or engine.
    return apply_defaults(settings) | {"trainer": ""}
