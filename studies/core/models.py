import json

from django.conf import settings
from django.db import models
from django.urls import reverse

from federation.common.tokens import compute_digest
from federation.hospitals.models import Hospital
from federation.protocol import MAX_OUTCOME_NAME
from training.config import NormalisationMethod
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES, Outcome

NORMALISATION_LABELS = {
    NormalisationMethod.STANDARD.value: "Shared mean and deviation",
    NormalisationMethod.MIN_MAX.value: "Shared minimum and maximum",
    NormalisationMethod.PER_IMAGE.value: "Each image's median and spread",
}


class Study(models.Model):
    name = models.CharField(max_length=120)
    description = models.TextField(
        max_length=2000, blank=True, help_text="Stewards read this before they accept."
    )
    outcome_name = models.CharField(max_length=MAX_OUTCOME_NAME, default=DEFAULT_OUTCOME.name)
    normalisation = models.CharField(
        max_length=10, choices=NORMALISATION_LABELS, default="standard"
    )
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    created_at = models.DateTimeField(auto_now_add=True)
    test_only_offers = models.ManyToManyField(
        Hospital, related_name="+", help_text="The hospitals that were ever asked only to test."
    )

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("study", args=[self.pk])

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.outcome_name]


class StudyRole(models.TextChoices):
    COORDINATOR = "coordinator"
    VIEWER = "viewer"


class StudyMember(models.Model):
    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="study_roles"
    )
    role = models.CharField(max_length=12, choices=StudyRole)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "user"], name="unique_study_member")
        ]


class Participation(models.Model):
    """A hospital's membership of a study. Its images are hidden until `accepted_at` is set."""

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="participations")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="participations")
    test_only = models.BooleanField(default=False)
    accepted_at = models.DateTimeField(null=True)
    accepted_outcome = models.CharField(
        max_length=MAX_OUTCOME_NAME,
        blank=True,
        help_text="The outcome whose labels the steward agreed to send, at the last acceptance.",
    )
    accepted_test_only = models.BooleanField(
        default=False, help_text="The value of `test_only` at the last acceptance."
    )
    left_at = models.DateTimeField(null=True, help_text="When its steward left or declined.")

    class Meta:
        ordering = ["hospital__name", "-pk"]
        constraints = [
            models.UniqueConstraint(fields=["study", "hospital"], name="unique_participation")
        ]

    def __str__(self) -> str:
        return f"{self.hospital} in {self.study}"

    @property
    def terms_digest(self) -> str:
        """The digest of the terms that are displayed to a steward before acceptance."""
        study = self.study
        terms = [study.name, study.description, study.created_by_id, study.outcome_name]
        return compute_digest(json.dumps([*terms, self.test_only]))
