"""Precondition checks for freezing a dataset and for training on one.

Each check returns or yields one message for each unmet precondition.
"""

from collections.abc import Iterator
from typing import Any

from federation.formats.manifest import SPLITS, Split
from federation.hospitals.models import Hospital
from studies.core.models import Study
from studies.datasets.manifests import ManifestError, verify_manifest
from studies.datasets.models import Dataset, DatasetPartition

SPLIT_NAMES = {"train": "training", "validation": "validation", "test": "test"}


def validate_freeze_readiness(study: Study) -> list[str]:
    problems = []
    for participation in study.participations.select_related("hospital__inventory"):
        hospital = participation.hospital
        inventory = getattr(hospital, "inventory", None)
        if participation.left_at:
            problems.append(f"{hospital} has left this study. Leave it out.")
        elif not participation.accepted_at:
            problems.append(
                f"{hospital} has not accepted this study. Wait for it, or leave it out."
            )
        elif not inventory or study.outcome_name not in inventory.record_outcomes:
            problems.append(f"{hospital} has not finished indexing its images.")
        elif inventory.patient_problem:
            problems.append(inventory.patient_problem)
    return problems


def validate_training_readiness(dataset: Dataset) -> list[str]:
    accepted_participations = dataset.study.participations.exclude(accepted_at=None)
    test_only_by_hospital = dict(accepted_participations.values_list("hospital", "test_only"))
    problems = []
    for partition in dataset.partitions.select_related("hospital"):
        hospital = partition.hospital
        if hospital.pk not in test_only_by_hospital:
            problems.append(f"{hospital} is not in this study now. Freeze a new version.")
        elif test_only_by_hospital[hospital.pk] and not partition.test_only:
            problems.append(f"{hospital} is test-only now. Freeze a new version.")
        elif problem := validate_partition_content(partition):
            problems.append(problem)
        else:
            problems.extend(_validate_worker(hospital, dataset))
            problems.extend(validate_split_sizes(hospital, partition.counts))
    return problems


def validate_partition_content(partition: DatasetPartition) -> str:
    """Return an error message if the manifest or images of `partition` are unavailable, or ""."""
    try:
        verify_manifest(partition.manifest_hash)
    except ManifestError as error:
        return (
            f"The list of this version's images at {partition.hospital} is unavailable. {error} "
            "Otherwise, freeze a new version."
        )
    # A launch recomputes a stale count.
    return "" if partition.is_missing_count_stale else partition.missing_images_message


def _validate_worker(hospital: Hospital, dataset: Dataset) -> Iterator[str]:
    if hospital.unavailable_reason:
        yield hospital.unavailable_reason
    worker_pipeline_version = hospital.pipeline_version or 0
    if worker_pipeline_version < dataset.pipeline_version:
        yield f"{hospital} must upgrade mammofed: it has an older pipeline than this dataset."
    elif worker_pipeline_version > dataset.pipeline_version:
        yield (
            f"{hospital} has a newer pipeline than this dataset. "
            "Upgrade the hub if it is behind, then freeze a new version."
        )


def validate_split_sizes(hospital: Hospital, counts: dict[Split, Any]) -> Iterator[str]:
    """Yield a message for each split in `counts` that is empty or below `hospital.min_patients`."""
    advice = "Make it test-only or leave it out" if "train" in counts else "Leave it out"
    for split in SPLITS:
        if split not in counts:
            continue
        patient_count = counts[split]["patients"]
        if not patient_count:
            problem = "is empty"
        elif patient_count < hospital.min_patients:
            problem = (
                f"has {patient_count} of the {hospital.min_patients} patients that it requires"
            )
        else:
            continue
        yield f"The {SPLIT_NAMES[split]} split at {hospital} {problem}. {advice}, and freeze again."
