"""Compare the settings and the images of two dataset versions of one study."""

from dataclasses import dataclass
from functools import lru_cache

from federation.hospitals.models import Hospital
from studies.curation.rules import format_rule
from studies.datasets.manifests import read_labelled_images
from studies.datasets.models import Dataset, DatasetPartition


@dataclass(frozen=True)
class SettingChange:
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class ManifestDiff:
    """Image counts that describe the difference between two manifests of one hospital.

    `moved_count` counts the images whose split differs. It is non-zero only if the hospital's
    `test_only` differs between the two versions.
    """

    before_count: int
    after_count: int
    added_count: int = 0
    removed_count: int = 0
    relabelled_count: int = 0
    moved_count: int = 0


@dataclass(frozen=True)
class PartitionChange:
    hospital: Hospital
    diff: ManifestDiff


@dataclass(frozen=True)
class DatasetComparison:
    before: Dataset
    after: Dataset
    setting_changes: list[SettingChange]
    partition_changes: list[PartitionChange]


def compare_datasets(before: Dataset, after: Dataset) -> DatasetComparison:
    old_settings = describe_dataset_settings(before)
    new_settings = describe_dataset_settings(after)
    setting_changes = [
        SettingChange(name, old_settings.get(name, "None"), new_settings.get(name, "None"))
        for name in old_settings | new_settings
        if old_settings.get(name) != new_settings.get(name)
    ]
    old_partitions = _get_partitions_by_hospital(before)
    new_partitions = _get_partitions_by_hospital(after)
    partition_changes = []
    for hospital in old_partitions | new_partitions:
        diff = _compare_partitions(old_partitions.get(hospital), new_partitions.get(hospital))
        partition_changes.append(PartitionChange(hospital, diff))
    return DatasetComparison(before, after, setting_changes, partition_changes)


def describe_dataset_settings(dataset: Dataset) -> dict[str, str]:
    """Return the display value of each setting and rule of `dataset`, keyed by display name."""
    return {
        "Curation": "Curated" if dataset.curated else "Uncurated",
        "Images": "Harmonised" if dataset.harmonised else "Resized only",
        "Normalisation": dataset.get_normalisation_display(),
        "Pipeline": f"Version {dataset.pipeline_version}",
        **dict(format_rule(name, value) for name, value in dataset.rules.items()),
    }


def _get_partitions_by_hospital(dataset: Dataset) -> dict[Hospital, DatasetPartition]:
    partitions = dataset.partitions.select_related("hospital")
    return {partition.hospital: partition for partition in partitions}


def _compare_partitions(
    before: DatasetPartition | None, after: DatasetPartition | None
) -> ManifestDiff:
    if before and after and before.manifest_hash == after.manifest_hash:
        image_count = sum(split_counts["images"] for split_counts in after.counts.values())
        return ManifestDiff(before_count=image_count, after_count=image_count)
    return _compare_manifests(
        before.manifest_hash if before else None, after.manifest_hash if after else None
    )


@lru_cache(maxsize=4096)
def _compare_manifests(before_hash: str | None, after_hash: str | None) -> ManifestDiff:
    """Compare the manifests `before_hash` and `after_hash`. `None` means an empty manifest."""
    old_images = read_labelled_images(before_hash) if before_hash else {}
    new_images = read_labelled_images(after_hash) if after_hash else {}
    common_images = [
        (old_images[pseudonym], new_images[pseudonym])
        for pseudonym in old_images.keys() & new_images.keys()
    ]
    return ManifestDiff(
        before_count=len(old_images),
        after_count=len(new_images),
        added_count=len(new_images) - len(common_images),
        removed_count=len(old_images) - len(common_images),
        relabelled_count=sum(1 for old, new in common_images if old.label != new.label),
        moved_count=sum(1 for old, new in common_images if old.split != new.split),
    )
