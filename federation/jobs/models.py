import uuid
from pathlib import Path

from django.conf import settings
from django.db import models

from federation.hospitals.models import Hospital
from federation.jobs.failure_codes import FAILURE_EXPLANATIONS
from federation.protocol import FailureCode


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"


OPEN_STATES = (JobState.QUEUED, JobState.RUNNING)


def get_uploads_root() -> Path:
    return settings.FILES_ROOT / "uploads"


class Job(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=10)
    purpose = models.CharField(max_length=20, help_text="Names the handler of its result.")
    study = models.PositiveBigIntegerField(null=True, help_text="The requesting study's id.")
    run = models.PositiveBigIntegerField(null=True, help_text="The requesting run's id.")
    request = models.JSONField()
    inputs = models.JSONField(
        default=dict, help_text="The files that the hospital may fetch: SHA-256 to stored path."
    )
    upload_limit = models.PositiveBigIntegerField(default=0, help_text="In bytes.")

    state = models.CharField(max_length=10, choices=JobState, default=JobState.QUEUED)
    created_at = models.DateTimeField(auto_now_add=True)
    ended_at = models.DateTimeField(null=True)

    attempt_digest = models.CharField(max_length=64, blank=True)
    lease_ends_at = models.DateTimeField(null=True)
    completed_count = models.PositiveIntegerField(default=0)
    total_count = models.PositiveIntegerField(default=0)

    failure_count = models.PositiveSmallIntegerField(default=0)
    crash_count = models.PositiveSmallIntegerField(default=0)
    failure_code = models.CharField(max_length=20, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["hospital", "state"]),
            models.Index(fields=["state", "run"]),
            models.Index(fields=["hospital", "kind", "-created_at"]),
        ]
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(state=JobState.RUNNING) | models.Q(lease_ends_at__isnull=False),
                name="running_job_has_lease",
            )
        ]

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def upload_directory(self) -> Path:
        return get_uploads_root() / str(self.pk)

    @property
    def explanation(self) -> str:
        """Return the failure cause and remedy for a coordinator, or "" unless the job failed."""
        if self.state != JobState.FAILED:
            return ""
        explanation = FAILURE_EXPLANATIONS[FailureCode(self.failure_code)].format(
            hospital=self.hospital
        )
        return f"{explanation} The details are in its log, under job {self.pk}."
