from typing import Any

from django.conf import settings
from django.core.validators import MaxValueValidator
from django.db import models

from federation.hospitals.models import Hospital
from federation.protocol import MAX_OUTCOME_NAME, DecisionReason
from studies.catalog.models import Image
from studies.core.models import Study
from training.outcomes import OUTCOMES

DECISION_REASON_LABELS = {
    DecisionReason.FALSE_ALARM.value: "False alarm",
    DecisionReason.ACCEPTABLE.value: "Fit to use",
    DecisionReason.IMPLANT.value: "Implant",
    DecisionReason.CLIPS.value: "Surgical clips",
    DecisionReason.BAD_SCAN.value: "Bad scan",
    DecisionReason.BAD_MASK.value: "Wrong mask",
    DecisionReason.DOUBTFUL_LABEL.value: "Doubtful label",
    DecisionReason.OTHER.value: "Other",
}


class RuleEffect(models.TextChoices):
    EXCLUDE = "exclude"
    REVIEW = "review"
    KEEP = "keep"


EXCLUDE_OR_KEEP = {RuleEffect.EXCLUDE.value: "Exclude", RuleEffect.KEEP.value: "Keep"}


class AllowedViews(models.TextChoices):
    ANY = "any", "Any"
    STATED = "stated", "CC and MLO"
    CC = "CC", "CC only"
    MLO = "MLO", "MLO only"


def _build_rule_field(
    label: str, default: RuleEffect, choices: Any = EXCLUDE_OR_KEEP
) -> models.CharField[str, str]:
    return models.CharField(label, max_length=7, choices=choices, default=default.value)


class Rules(models.Model):
    """The effect of each reason code in a study, and the study's minimum standard.

    The defaults follow Tzortzis et al. The field names are part of the REST API and of each
    dataset's content hash, so they must not change.
    """

    study = models.OneToOneField(Study, on_delete=models.CASCADE, related_name="rules")

    implant = _build_rule_field("Implants", RuleEffect.EXCLUDE)
    birads_0 = _build_rule_field(
        "BI-RADS 0", RuleEffect.EXCLUDE, EXCLUDE_OR_KEEP | {"keep": "Keep, as 3"}
    )
    birads_6 = _build_rule_field(
        "BI-RADS 6", RuleEffect.EXCLUDE, EXCLUDE_OR_KEEP | {"keep": "Keep, as 5"}
    )
    special_view = _build_rule_field("Special views", RuleEffect.EXCLUDE)
    for_processing = _build_rule_field("Raw, for processing", RuleEffect.EXCLUDE)
    contrast_enhanced = _build_rule_field("Contrast-enhanced", RuleEffect.EXCLUDE)
    scanned_film = _build_rule_field("Scanned film", RuleEffect.KEEP)

    suspected_implant = _build_rule_field("Suspected implant", RuleEffect.REVIEW, RuleEffect)
    suspected_clips = _build_rule_field("Suspected clips", RuleEffect.REVIEW, RuleEffect)
    bad_scan = _build_rule_field("Bad scan", RuleEffect.REVIEW, RuleEffect)
    uncertain_mask = _build_rule_field("Uncertain mask", RuleEffect.REVIEW, RuleEffect)
    tag_conflict = _build_rule_field("Tags disagree with pixels", RuleEffect.REVIEW, RuleEffect)

    min_pixels = models.PositiveIntegerField(
        "Pixels on the longer side", default=256, validators=[MaxValueValidator(20_000)]
    )
    views = models.CharField(max_length=6, choices=AllowedViews, default=AllowedViews.ANY)
    min_images = models.PositiveIntegerField(
        "Images per hospital", default=10, validators=[MaxValueValidator(1_000_000)]
    )


class DecisionAction(models.TextChoices):
    KEEP = "keep", "Kept"
    EXCLUDE = "exclude", "Excluded"
    REVIEW = "review", "Sent to review"
    CORRECT = "correct", "Corrected"


class CorrectionBasis(models.TextChoices):
    ORIGINAL = "original", "the original"
    REPORT = "report", "the report"
    WORKLIST = "worklist", "the hospital's own records"


class Decision(models.Model):
    """A decision on one or more images.

    A coordinator's decision applies only in `study`. A clinician's has no `study`, and applies in
    every study. A correction sets the `code` of the outcome `outcome_name`.
    """

    study = models.ForeignKey(Study, null=True, on_delete=models.CASCADE, related_name="decisions")
    action = models.CharField(max_length=7, choices=DecisionAction)
    reason = models.CharField("Reason", max_length=20, choices=DECISION_REASON_LABELS, blank=True)
    note = models.CharField(max_length=300, blank=True)
    outcome_name = models.CharField(max_length=MAX_OUTCOME_NAME, blank=True)
    code = models.PositiveSmallIntegerField(null=True)
    basis = models.CharField(max_length=8, choices=CorrectionBasis, blank=True)
    image_count = models.PositiveIntegerField(help_text="How many images it covers.")

    by = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    at = models.DateTimeField(auto_now_add=True)
    undone_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.PROTECT, related_name="+"
    )
    undone_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(action="correct", code__isnull=False)
                & ~models.Q(outcome_name="")
                | models.Q(code=None, outcome_name="") & ~models.Q(reason=""),
                name="decision_has_code_or_reason",
            )
        ]

    def __str__(self) -> str:
        if self.action == DecisionAction.CORRECT:
            label_text = OUTCOMES[self.outcome_name].format_code(self.code)
            return f"Corrected to {label_text}, from {self.get_basis_display()}"
        return f"{self.get_action_display()}: {self.get_reason_display().lower()}"


class DecisionImage(models.Model):
    """The through model that links a decision to one of its images."""

    decision = models.ForeignKey(Decision, on_delete=models.CASCADE, related_name="decision_images")
    image = models.ForeignKey(Image, on_delete=models.CASCADE, related_name="decision_images")
    active_in_study = models.ForeignKey(
        Study,
        null=True,
        on_delete=models.CASCADE,
        related_name="+",
        help_text="Set while this is the latest coordinator decision on the image in that study.",
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["active_in_study", "image"], name="unique_active_decision"
            )
        ]


class ReviewedLabel(models.Model):
    """The indexed attributes of `image` when `decision` corrected or accepted its label."""

    decision = models.ForeignKey(Decision, on_delete=models.CASCADE, related_name="reviewed_labels")
    image = models.ForeignKey(Image, on_delete=models.CASCADE, related_name="reviewed_labels")
    outcome_name = models.CharField(max_length=MAX_OUTCOME_NAME)
    patient = models.CharField(max_length=20)
    exam = models.CharField(max_length=20)
    laterality = models.CharField(max_length=1, blank=True)
    indexed_code = models.PositiveSmallIntegerField(null=True)
    had_conflict = models.BooleanField()

    @property
    def accepted_code(self) -> int | None:
        """The corrected code, or else the table's code that a `KEEP` decision accepted."""
        return self.indexed_code if self.decision.code is None else self.decision.code


class LabelDispute(models.Model):
    """A conflict between the index and `decision` on `image`, pending review. Rebuildable."""

    decision = models.ForeignKey(Decision, on_delete=models.CASCADE, related_name="label_disputes")
    image = models.ForeignKey(Image, on_delete=models.CASCADE, related_name="label_disputes")
    outcome_name = models.CharField(max_length=MAX_OUTCOME_NAME)


class ImageCountCache(models.Model):
    """The `revision` at which a hospital's count buckets were built for a study. Rebuildable."""

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="image_count_caches")
    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="+")
    revision = models.CharField(max_length=16)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "hospital"], name="unique_image_count_cache")
        ]


class ImageCountBucket(models.Model):
    """The number of images that share one combination of rule attributes.

    `get_images_with_rule_attributes` annotates images with the same field names.
    """

    cache = models.ForeignKey(ImageCountCache, on_delete=models.DO_NOTHING, related_name="+")
    hospital = models.ForeignKey(
        Hospital, on_delete=models.CASCADE, related_name="+", db_index=False
    )
    reason_bits = models.PositiveIntegerField()
    outcome_reason_bits = models.PositiveIntegerField()
    code = models.PositiveSmallIntegerField(null=True)
    corrected_code = models.PositiveSmallIntegerField(null=True)
    review_reason = models.CharField(max_length=20)
    view_position = models.CharField(max_length=5)
    scanner_make = models.TextField()
    scanner_model = models.TextField()
    longer_side = models.PositiveIntegerField()
    coordinator_action = models.CharField(
        max_length=7, help_text="Empty if there is no decision, or its review is complete."
    )
    coordinator_reason = models.CharField(max_length=20)
    has_implant = models.BooleanField(
        help_text="Whether any image of the patient shows an implant."
    )
    may_have_implant = models.BooleanField()
    is_label_disputed = models.BooleanField()
    image_count = models.PositiveIntegerField()
