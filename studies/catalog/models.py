from functools import cached_property

from django.db import models

from federation import protocol
from federation.formats.histograms import HistogramsRecord
from federation.hospitals.models import Hospital
from preprocessing.reasons import Reason
from studies.catalog import reasons
from studies.catalog.counts import NO_CODE, InventoryCounts
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES, Outcome


def format_scanner_name(make: str, model: str) -> str:
    return f"{make} {model}".strip() or "Not stated"


class Inventory(models.Model):
    """The counts and intensity histograms from a hospital's latest index."""

    hospital = models.OneToOneField(Hospital, on_delete=models.CASCADE, related_name="inventory")
    stored_counts = models.JSONField()
    indexed_at = models.DateTimeField()
    record_outcomes = models.JSONField(
        default=list, help_text="The outcomes whose labels are in the hospital's image records."
    )
    records_digest = models.CharField(max_length=64, blank=True)
    stored_histograms = models.JSONField(null=True)

    @cached_property
    def intensity_histograms(self) -> HistogramsRecord | None:
        if not self.stored_histograms:
            return None
        return HistogramsRecord.model_validate(self.stored_histograms)

    @cached_property
    def counts(self) -> InventoryCounts:
        return InventoryCounts.model_validate(self.stored_counts)

    @property
    def counts_by_code(self) -> list[tuple[str, int]]:
        """The display name and image count of each code of the default outcome, and of no code."""
        image_counts = self.stored_counts[DEFAULT_OUTCOME.name]
        rows = [
            (DEFAULT_OUTCOME.format_code(code), image_counts.get(str(code), 0))
            for code in DEFAULT_OUTCOME.code_names
        ]
        return [*rows, (DEFAULT_OUTCOME.format_code(None), image_counts.get(NO_CODE, 0))]

    @property
    def counts_by_reason(self) -> list[tuple[str, int]]:
        reason_counts = self.counts.reasons
        return [
            (reasons.get_reason_label(reason), reason_counts[reason])
            for reason in Reason
            if reason in reason_counts
        ]

    @property
    def unreadable_counts(self) -> list[tuple[str, int]]:
        return [
            (reasons.UNREADABLE_LABELS[code], file_count)
            for code, file_count in self.counts.unreadable.items()
        ]

    @property
    def patient_problem(self) -> str:
        if not self.counts.patient_problem:
            return ""
        problem = reasons.PATIENT_PROBLEM_LABELS[self.counts.patient_problem]
        return (
            f"At {self.hospital}, {problem}, so one patient could end up in two splits. Its IT "
            "should add a patient column to the label table, or enrol again with --patient-from "
            "name or folder."
        )


class Revision(models.Model):
    """A cache key that changes with a hospital's image records and every decision on them."""

    hospital = models.OneToOneField(Hospital, on_delete=models.CASCADE, related_name="revision")
    cache_key = models.CharField(max_length=16)


_HAS_REASON = models.Q(reason_bits__gt=0) | models.Q(review_reason__gt="")


class RepositoryImageSet(models.Model):
    """The pseudonyms of the images that a repository stores for one pipeline configuration."""

    repository = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="image_sets")
    version = models.PositiveIntegerField()
    size = models.PositiveIntegerField()
    harmonised = models.BooleanField()
    images = models.JSONField()


class Image(models.Model):
    """The allow-listed record of an image. Its pixels stay at the hospital."""

    HAS_REASON = _HAS_REASON
    """Matches the few images with a reason code or a `review_reason`. A partial index covers it."""

    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="images")
    pseudonym = models.CharField(max_length=20)
    exam = models.CharField(max_length=20)
    # If false, several exams of the patient may share `exam`.
    has_exam_id = models.BooleanField(default=False, db_default=False)
    patient = models.CharField(max_length=20)
    position = models.PositiveIntegerField(
        help_text="Orders a hospital's images the same way under any pseudonym key."
    )
    is_present = models.BooleanField(
        default=True, help_text="A withdrawn image keeps its row, for whatever refers to it."
    )

    # The label columns are JSON objects, keyed by outcome name, so that reading them needs no join.
    codes = models.JSONField(default=dict, help_text="The code, or null, of each indexed outcome.")
    label_reason_bits = models.JSONField(default=dict)
    laterality = models.CharField(max_length=1, blank=True)
    view_position = models.CharField(max_length=5, blank=True)
    scanner_make = models.CharField(max_length=protocol.MAX_SCANNER_NAME, blank=True)
    scanner_model = models.CharField(max_length=protocol.MAX_SCANNER_NAME, blank=True)
    rows = models.PositiveIntegerField()
    columns = models.PositiveIntegerField()
    spacing = models.JSONField(null=True, help_text="In mm, between rows and between columns.")
    # Includes the `label_reason_bits` of every outcome, so that the partial index covers them.
    reason_bits = models.PositiveIntegerField()
    measures = models.JSONField()

    # Denormalised from the clinicians' decisions by `curation.decisions`.
    review_reason = models.CharField(max_length=20, blank=True, help_text="The ground, if decided.")
    reviewed_at = models.DateTimeField(null=True)
    corrected_codes = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["hospital", "pseudonym"], name="image_unique")
        ]
        indexes = [
            models.Index(fields=["hospital", "position"]),
            models.Index(fields=["hospital", "patient"]),
            models.Index(fields=["exam"]),
            models.Index(
                fields=["hospital", "reason_bits"], condition=_HAS_REASON, name="images_with_reason"
            ),
        ]

    def __str__(self) -> str:
        return self.pseudonym[:8]

    @property
    def outcomes(self) -> list[Outcome]:
        """The outcomes for which the hospital has sent this image's label."""
        return [outcome for name, outcome in OUTCOMES.items() if name in self.codes]

    @property
    def scanner(self) -> str:
        return format_scanner_name(self.scanner_make, self.scanner_model)

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """The reason codes that apply to every outcome."""
        return reasons.decode_outcome_reasons(self.reason_bits, 0)

    def get_reasons(self, outcome: Outcome) -> tuple[Reason, ...]:
        """Return the reason codes that apply in a study of `outcome`."""
        outcome_bits = self.label_reason_bits.get(outcome.name, reasons.UNLABELLED_BITS)
        return reasons.decode_outcome_reasons(self.reason_bits, outcome_bits)

    def get_current_code(self, outcome: Outcome) -> int | None:
        """Return the corrected code for `outcome`, or else the code from the label table."""
        corrected_code: int | None = self.corrected_codes.get(outcome.name)
        return self.codes.get(outcome.name) if corrected_code is None else corrected_code
