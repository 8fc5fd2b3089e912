from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from pydantic import create_model
from rest_framework import serializers

from federation.formats.results import (
    DropoutRecord,
    HospitalSummary,
    Record,
    ScoresRecord,
    SuppressionRecord,
)
from federation.web.links import build_absolute_url
from studies.runs import selectors
from studies.runs.models import Run
from studies.runs.results.best_round import get_best_round_warning
from studies.runs.results.summary import get_run_details
from studies.runs.results.training_warnings import get_training_warnings
from studies.runs.run_config import QUORUM_FIELDS, SETTING_FIELDS
from studies.runs.schema import build_schema
from training.evaluation.counts import CountMatrix
from training.evaluation.metrics import METRIC_LABELS

_METRIC_FIELDS: dict[str, Any] = dict.fromkeys(METRIC_LABELS, (float | None, ...))
HospitalScores = create_model(
    "HospitalScores",
    __base__=Record,
    __doc__="One hospital's test metrics, without intervals. `metrics` are an engine's own.",
    images=(int, ...),
    loss=(float | None, ...),
    confusion=(CountMatrix, ...),
    metrics=(dict[str, float], {}),
    suppression=(SuppressionRecord | None, None),
    **_METRIC_FIELDS,
)


class LaunchSerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = [*SETTING_FIELDS, "test_dataset"]
        extra_kwargs = {name: {"required": False} for name in fields}


class RunSummarySerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = ["id", "dataset", "state", "rounds_completed", *SETTING_FIELDS]
        fields += ["test_dataset", "error", "launched_at", "started_at", "ended_at"]


class RunSerializer(RunSummarySerializer):
    chosen_round_warning = serializers.SerializerMethodField(
        help_text="Why `chosen_round` was not validated. Null if it was."
    )
    hospitals = serializers.SerializerMethodField(help_text="Their progress within the round.")
    seconds_left = serializers.SerializerMethodField()
    absences = serializers.SerializerMethodField(help_text="The rounds that hospitals missed.")
    symptoms = serializers.SerializerMethodField(help_text="Warnings from the validation scores.")
    test = serializers.SerializerMethodField(help_text="Each hospital's scores, once completed.")
    model_file = serializers.SerializerMethodField(help_text="Where to download the model.")

    class Meta(RunSummarySerializer.Meta):
        fields = [*RunSummarySerializer.Meta.fields, "normalisation", "chosen_round", "threshold"]
        fields += ["hospitals", "seconds_left", "absences", "symptoms", "test", "model_file"]
        fields += ["chosen_round_warning"]
        extra_kwargs = {"chosen_round": {"source": "best_round"}}

    def get_chosen_round_warning(self, run: Run) -> str | None:
        return get_best_round_warning(run)

    def get_hospitals(self, run: Run) -> dict[str, dict[str, Any]]:
        return {
            progress.hospital.name: {
                "state": progress.state,
                "percent": progress.percent,
                "away_since": progress.offline_since,
            }
            for progress in selectors.get_hospital_progress(run)
        }

    @extend_schema_field(build_schema(list[DropoutRecord]))
    def get_absences(self, run: Run) -> list[dict[str, Any]]:
        return [dropout.to_json() for dropout in selectors.get_dropouts(run)]

    def get_seconds_left(self, run: Run) -> int | None:
        return selectors.estimate_remaining_seconds(run, selectors.get_hospital_progress(run))

    def get_symptoms(self, run: Run) -> list[dict[str, str]]:
        return [{"code": item.code, "text": item.text} for item in get_training_warnings(run)]

    @extend_schema_field({"type": "object", "additionalProperties": build_schema(HospitalScores)})
    def get_test(self, run: Run) -> dict[str, dict[str, Any]]:
        details = get_run_details(run)
        if not details:
            return {}
        return {name: _serialise_scores(summary) for name, summary in details.hospitals.items()}

    def get_model_file(self, run: Run) -> str | None:
        return build_absolute_url("api-model", run.pk) if run.rounds_completed else None


def _serialise_scores(summary: HospitalSummary) -> dict[str, Any]:
    """Return `summary` in the shape of `HospitalScores`."""
    scores = summary.model_dump(
        include={"image_count", "loss", "confusion", "metrics", "suppression"}
    )
    return scores | {name: estimate.value for name, estimate in summary.estimates.items()}


@extend_schema_field(build_schema(ScoresRecord))
class ScoresField(serializers.DictField):
    pass


@extend_schema_serializer(component_name="Point")
class CurvePointSerializer(serializers.Serializer[dict[str, Any]]):
    round = serializers.IntegerField()
    hospital = serializers.CharField()
    loss = serializers.FloatField(required=False)
    validation = ScoresField(required=False)
    suppression = serializers.DictField(required=False)
    metrics = serializers.DictField(
        child=serializers.FloatField(), required=False, help_text="An engine's own, on validation."
    )


@extend_schema_serializer(component_name="Waiting")
class QuorumSerializer(serializers.ModelSerializer[Run]):
    class Meta:
        model = Run
        fields = QUORUM_FIELDS
