from functools import cached_property
from pathlib import Path

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils.text import slugify

from federation.formats.results import EvaluationSummary, InferenceResult
from federation.hospitals.models import Hospital
from federation.jobs.models import Job
from studies.core.models import Study
from studies.runs.models import Run
from studies.runs.results.notes import format_suppression
from training.evaluation.counts import MissingReason


class ModelVersion(models.Model):
    """A named version of a completed run's best model. `run` stores its settings and scores."""

    # Audit records are append-only, so their `subject_type` cannot be renamed with the model.
    audit_subject_type = "registry.version"

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="models")
    name = models.CharField(max_length=80)
    number = models.PositiveIntegerField()
    run = models.OneToOneField(Run, on_delete=models.PROTECT, related_name="version")
    sha256 = models.CharField(max_length=64)
    software = models.JSONField(help_text="Versions at the hub, and at each hospital that tested.")
    registered_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    registered_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "-number"]
        constraints = [
            models.UniqueConstraint(fields=["study", "name", "number"], name="version_unique")
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("version", args=[self.pk])

    @property
    def path(self) -> Path:
        return self.run.directory / self.sha256

    @property
    def filename_stem(self) -> str:
        return f"{slugify(self.name) or 'model'}-v{self.number}"


class ModelJob(models.Model):
    """An evaluation of a registered model at one hospital, or an inference for its clinicians."""

    version = models.ForeignKey(ModelVersion, on_delete=models.CASCADE, related_name="model_jobs")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    job = models.OneToOneField(Job, on_delete=models.PROTECT, related_name="model_job")
    image_count = models.PositiveIntegerField()
    excluded_patient_count = models.PositiveIntegerField(
        help_text="Because they trained or validated the model."
    )
    result = models.JSONField(null=True)
    requested_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )

    class Meta:
        ordering = ["-pk"]

    @cached_property
    def evaluation(self) -> EvaluationSummary | None:
        """The `result` of an evaluation, once its job is done."""
        return None if self.result is None else EvaluationSummary.model_validate(self.result)

    @property
    def is_refused(self) -> bool:
        """Whether the hospital completed the evaluation but withheld all of its scores."""
        suppression = self.evaluation.suppression if self.evaluation else None
        return suppression is not None and suppression.reason == MissingReason.OVERLAP

    @property
    def suppression_note(self) -> str:
        if not self.evaluation or not self.evaluation.suppression:
            return ""
        return format_suppression(self.hospital.name, self.evaluation.suppression, self.image_count)

    @cached_property
    def probabilities(self) -> dict[str, list[float]] | None:
        """The `result` of an inference, once its job is done."""
        return None if self.result is None else InferenceResult.model_validate(self.result).root
