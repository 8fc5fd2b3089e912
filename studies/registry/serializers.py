from typing import Any

from drf_spectacular.utils import extend_schema_field, extend_schema_serializer
from pydantic import BaseModel
from rest_framework import serializers

from federation.formats.results import EvaluationSummary
from federation.hospitals.models import Hospital
from federation.jobs.models import JobState
from studies.registry.models import ModelJob, ModelVersion
from studies.runs.schema import build_schema


class Prediction(BaseModel):
    """One image's prediction.

    Two more keys depend on the outcome: its `name` maps to the predicted class, and its
    `positive_name` to whether that class is positive. The model's threshold determines both.
    """

    id: str
    side: str
    view: str
    reasons: list[str]
    probabilities: dict[str, float]


class PredictionList(BaseModel):
    answers: list[Prediction]


@extend_schema_serializer(component_name="Version")
class ModelVersionSerializer(serializers.ModelSerializer[ModelVersion]):
    dataset_hash = serializers.CharField(source="run.dataset.content_hash", read_only=True)

    class Meta:
        model = ModelVersion
        read_only_fields = ["number", "run", "sha256", "software", "registered_at"]
        fields = ["id", "name", *read_only_fields, "dataset_hash"]


class EvaluationSerializer(serializers.ModelSerializer[ModelJob]):
    hospital = serializers.PrimaryKeyRelatedField(queryset=Hospital.objects.all())
    state = serializers.SerializerMethodField()
    error = serializers.SerializerMethodField()
    images = serializers.IntegerField(source="image_count", read_only=True)
    patients_left_out = serializers.IntegerField(
        source="excluded_patient_count",
        read_only=True,
        help_text="Because they trained or validated the model.",
    )
    result = serializers.SerializerMethodField()

    class Meta:
        model = ModelJob
        fields = ["id", "hospital", "state", "error", "images", "patients_left_out", "result"]

    def get_state(self, model_job: ModelJob) -> str:
        return JobState.FAILED if model_job.is_refused else model_job.job.state

    def get_error(self, model_job: ModelJob) -> str:
        return model_job.suppression_note if model_job.is_refused else model_job.job.explanation

    @extend_schema_field(build_schema(EvaluationSummary | None))
    def get_result(self, model_job: ModelJob) -> dict[str, Any] | None:
        evaluation = model_job.evaluation
        return evaluation.to_json() if evaluation and not model_job.is_refused else None


class InferenceSerializer(serializers.ModelSerializer[ModelJob]):
    model = serializers.IntegerField(source="version_id", min_value=1, max_value=2**63 - 1)
    state = serializers.CharField(source="job.state", read_only=True)
    error = serializers.CharField(source="job.explanation", read_only=True)
    images = serializers.IntegerField(source="image_count", read_only=True)

    class Meta:
        model = ModelJob
        fields = ["id", "model", "state", "error", "images"]
