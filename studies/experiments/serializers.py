from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from studies.datasets.models import SEED_VALIDATORS
from studies.experiments.arms import get_arms, get_centralised_baselines
from studies.experiments.forms import TOTAL_EPOCHS_VALIDATORS
from studies.experiments.models import Experiment
from studies.runs.results import comparison
from training.presets import PRESETS


@extend_schema_field({"type": "integer", "multipleOf": 10})
class MultipleOfTenField(serializers.IntegerField):
    pass


class PaperSerializer(serializers.Serializer[None]):
    preset = serializers.ChoiceField(list(PRESETS), required=False)
    total_epochs = MultipleOfTenField(required=False, validators=TOTAL_EPOCHS_VALIDATORS)
    seed = serializers.IntegerField(required=False, min_value=0, validators=SEED_VALIDATORS)
    cross_validate = serializers.BooleanField(required=False)


class ExperimentSummarySerializer(serializers.ModelSerializer[Experiment]):
    class Meta:
        model = Experiment
        fields = ["id", "title", "left_out", "launched_at"]


class ExperimentSerializer(ExperimentSummarySerializer):
    runs = serializers.SerializerMethodField()
    figures = serializers.SerializerMethodField(help_text="Of the arms that have completed.")

    class Meta(ExperimentSummarySerializer.Meta):
        fields = [*ExperimentSummarySerializer.Meta.fields, "runs", "figures"]

    def get_runs(self, experiment: Experiment) -> list[dict[str, Any]]:
        return [
            {
                "id": entry.run_id,
                "group": entry.group,
                "arm": entry.arm,
                "fold": entry.run.fold,
                "state": entry.run.state,
            }
            for entry in experiment.entries.select_related("run").order_by("run")
        ]

    def get_figures(self, experiment: Experiment) -> list[dict[str, Any]]:
        arms = get_arms(experiment)
        return comparison.build_records(arms, get_centralised_baselines(arms))
