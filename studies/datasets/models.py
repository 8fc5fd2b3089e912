from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse

from federation.formats.manifest import SPLITS
from federation.hospitals.models import Hospital
from federation.protocol import MAX_OUTCOME_NAME
from studies.core.models import NORMALISATION_LABELS, Study
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES, Outcome

SPLIT_PERCENT_VALIDATORS = [MinValueValidator(5), MaxValueValidator(45)]
SEED_VALIDATORS = [MaxValueValidator(2**31 - 1)]
# The fields of `Dataset` that the user sets when freezing a version.
FREEZE_FIELDS = ["validation_percent", "test_percent", "seed", "curated", "harmonised"]


class Dataset(models.Model):
    """An immutable version of a study's images.

    `content_hash` covers the images, outcome, labels, splits, rules and preprocessing.
    """

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="datasets")
    version = models.PositiveIntegerField()
    content_hash = models.CharField(max_length=64)
    validation_percent = models.PositiveSmallIntegerField(
        "Validation patients (%)", default=20, validators=SPLIT_PERCENT_VALIDATORS
    )
    test_percent = models.PositiveSmallIntegerField(
        "Test patients (%)", default=10, validators=SPLIT_PERCENT_VALIDATORS
    )
    seed = models.PositiveIntegerField(default=0, validators=SEED_VALIDATORS)
    curated = models.BooleanField(
        default=True,
        help_text="Apply the study's rules and decisions. If not, all that has a label goes in.",
    )
    harmonised = models.BooleanField(
        default=True, help_text="Clean the images. If not, their stored values are only resized."
    )
    normalisation = models.CharField(max_length=10, choices=NORMALISATION_LABELS)
    outcome_name = models.CharField(max_length=MAX_OUTCOME_NAME, default=DEFAULT_OUTCOME.name)
    rules = models.JSONField()
    pipeline_version = models.PositiveIntegerField()
    input_size = models.PositiveIntegerField()
    undecided_image_count = models.PositiveIntegerField(
        help_text="Flagged images that were left out."
    )
    frozen_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    frozen_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-version"]
        constraints = [
            models.UniqueConstraint(fields=["study", "version"], name="dataset_version_unique"),
            models.UniqueConstraint(
                fields=["study", "content_hash"], name="dataset_content_hash_unique"
            ),
        ]

    def __str__(self) -> str:
        return f"Version {self.version}"

    def get_absolute_url(self) -> str:
        return reverse("dataset", args=[self.pk])

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES[self.outcome_name]


class DatasetPartition(models.Model):
    """One hospital's images in a dataset, listed in the manifest file `manifest_hash`."""

    dataset = models.ForeignKey(Dataset, on_delete=models.CASCADE, related_name="partitions")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    test_only = models.BooleanField()
    manifest_hash = models.CharField(max_length=64)
    counts = models.JSONField(help_text="For each split: images, patients, and images by label.")
    missing_image_count = models.PositiveIntegerField(
        default=0, help_text="Images that the hospital no longer has."
    )
    is_missing_count_stale = models.BooleanField(
        default=False, help_text="The manifest was unreadable at the hospital's latest index."
    )
    conflicting_image_count = models.PositiveIntegerField(
        default=0, help_text="Images that were omitted because their patient is in another split."
    )
    uncurated_manifest_hash = models.CharField(
        max_length=64, blank=True, help_text="The hospital's usable images when this was frozen."
    )

    class Meta:
        ordering = ["hospital__name"]
        constraints = [
            models.UniqueConstraint(fields=["dataset", "hospital"], name="dataset_partition_unique")
        ]

    @property
    def missing_images_message(self) -> str:
        if not self.missing_image_count:
            return ""
        return (
            f"{self.hospital} has changed or withdrawn {self.missing_image_count:,} of this "
            "version's images, so it cannot be trained on. Freeze a new version."
        )


class PatientSplit(models.Model):
    """The split and fold bucket of a patient id, in the latest version of `study` that has it."""

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="patient_splits")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    patient = models.CharField(max_length=20)
    split = models.CharField(max_length=10, choices=[(split, split) for split in SPLITS])
    fold_bucket = models.PositiveSmallIntegerField(help_text="Cross-validation bucket, 0 to 9.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["study", "hospital", "patient"], name="patient_split_unique"
            )
        ]


class SplitHistory(models.Model):
    """Every image of `hospital` that `study` has frozen, with its permanent split."""

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="+")
    hospital = models.ForeignKey(Hospital, on_delete=models.PROTECT, related_name="+")
    splits = models.JSONField(help_text="As in a manifest.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "hospital"], name="split_history_unique")
        ]


class LinkKind(models.TextChoices):
    SPELLING = "spelling", "From a patient id to its normalised form"
    DUPLICATE = "duplicate", "From an image to the original with the same pixels"
    RENAMED = "renamed", "From an image to its former patient id"
    MERGED = "merged", "From an image to its patient id before that was merged with another"


class PatientLink(models.Model):
    """Evidence that the pseudonyms `source` and `target` denote the same patient."""

    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="+")
    kind = models.CharField(max_length=10, choices=LinkKind)
    source = models.CharField(max_length=20)
    target = models.CharField(max_length=20)
