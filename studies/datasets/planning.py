"""Compute the splits that freezing a selection would produce, without storing them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from federation.formats.manifest import SPLITS, ManifestRow, Split
from federation.hospitals.models import Hospital
from studies.core.models import Participation, Study
from studies.curation.exclusion_reasons import SMALL_HOSPITAL
from studies.curation.selection import Selection
from studies.datasets.identity import PatientResolver
from studies.datasets.models import Dataset
from studies.datasets.split_history import Splits, load_split_history
from studies.datasets.splitting import SplitConfig, assign_fold_buckets, split_patients
from training.outcomes import Outcome


class PatientAssignment(NamedTuple):
    split: Split
    fold_bucket: int


@dataclass(frozen=True)
class PartitionPlan:
    """The content of one hospital's `DatasetPartition`."""

    hospital: Hospital
    test_only: bool
    splits: Splits
    history: Splits | None = None
    """The hospital's `SplitHistory` with the new images added, or None if it has not changed."""
    conflicting_image_count: int = 0


def load_included_rows(selection: Selection, hospital: Hospital) -> list[ManifestRow]:
    images = selection.get_included_images([hospital.pk])
    return [ManifestRow(*values) for values in images.values_list("pseudonym", "patient", "label")]


def plan_partitions(selection: Selection, dataset: Dataset) -> list[PartitionPlan]:
    """Plan a partition for each hospital in `selection` that is not below `rules.min_images`.

    `dataset` supplies the seed and the split percentages, and may be unsaved.
    """
    eligible_hospitals = [
        selection_counts.hospital
        for selection_counts in selection.hospital_counts
        if not selection_counts.excluded_counts[SMALL_HOSPITAL]
    ]
    participations = selection.study.participations.filter(hospital__in=eligible_hospitals)
    return [
        plan_partition(
            dataset,
            participation.hospital,
            load_included_rows(selection, participation.hospital),
            test_only=participation.test_only,
        )
        for participation in participations.select_related("hospital")
    ]


def plan_partition(
    dataset: Dataset,
    hospital: Hospital,
    rows: list[ManifestRow],
    *,
    test_only: bool,
    fixed_splits: Splits | None = None,
) -> PartitionPlan:
    """Split `rows` by patient, so that no image changes its split and no patient has two.

    If two patients in different splits are merged, the merged patient is assigned the earlier
    split in `SPLITS`, and the images of the other split are omitted. `fixed_splits` overrides the
    study's history.
    """
    if test_only:
        return PartitionPlan(hospital, test_only=True, splits={"test": rows})
    history = load_split_history(dataset.study, hospital)
    frozen_splits = _override_splits(history, fixed_splits) if fixed_splits else history
    resolver = PatientResolver([hospital.pk])
    for frozen_rows in frozen_splits.values():
        resolver.link_rows(frozen_rows)
    key_by_image = {row.image: resolver.get_patient_key(row.image) for row in rows}

    split_by_image: dict[str, Split] = {}
    first_rows: dict[str, ManifestRow] = {}  # Keyed by patient key.
    for split in SPLITS:
        for row in frozen_splits[split]:
            split_by_image[row.image] = split
            first_rows.setdefault(resolver.get_patient_key(row.image), row)
    assignments = {
        key: PatientAssignment(split_by_image[row.image], row.fold_bucket)
        for key, row in first_rows.items()
    }
    # This covers the patients of a version whose manifest was lost before it had a history.
    assignment_by_id = load_patient_assignments(dataset.study, hospital)
    for row in rows:
        if row.patient in assignment_by_id:
            assignments.setdefault(key_by_image[row.image], assignment_by_id[row.patient])
    strata = compute_strata((key_by_image[row.image], row.label) for row in rows)
    assignments |= _assign_new_patients(strata, assignments, dataset, hospital)

    splits: Splits = {split: [] for split in SPLITS}
    new_rows: Splits = {split: [] for split in SPLITS}
    for row in rows:
        key = key_by_image[row.image]
        split, fold_bucket = assignments[key]
        if split_by_image.get(row.image, split) != split:
            continue
        splits[split].append(ManifestRow(row.image, row.patient, row.label, fold_bucket))
        if row.image not in split_by_image:
            # The history groups a patient's images under that patient's first recorded id.
            patient = first_rows.setdefault(key, row).patient
            new_rows[split].append(ManifestRow(row.image, patient, row.label, fold_bucket))
    new_history = {split: history[split] + new_rows[split] for split in SPLITS}
    return PartitionPlan(
        hospital,
        test_only=False,
        splits=splits,
        history=new_history if any(new_rows.values()) else None,
        conflicting_image_count=len(rows) - sum(map(len, splits.values())),
    )


def load_patient_assignments(study: Study, hospital: Hospital) -> dict[str, PatientAssignment]:
    """Return the `PatientSplit` rows of `hospital` in `study`, keyed by patient pseudonym."""
    patient_splits = study.patient_splits.filter(hospital=hospital)
    return {
        patient: PatientAssignment(cast(Split, split), bucket)
        for patient, split, bucket in patient_splits.values_list("patient", "split", "fold_bucket")
    }


def _override_splits(splits: Splits, overrides: Splits) -> Splits:
    overridden_images = {row.image for rows in overrides.values() for row in rows}
    return {
        split: overrides[split] + [row for row in rows if row.image not in overridden_images]
        for split, rows in splits.items()
    }


def _assign_new_patients(
    strata: dict[str, int],
    assignments: dict[str, PatientAssignment],
    dataset: Dataset,
    hospital: Hospital,
) -> dict[str, PatientAssignment]:
    """Return an assignment for each patient in `strata` that is not in `assignments`."""
    existing_splits = {patient: item.split for patient, item in assignments.items()}
    new_splits = _split_new_patients(strata, existing_splits, dataset, hospital)
    new_buckets = assign_fold_buckets(
        strata,
        existing_buckets={patient: item.fold_bucket for patient, item in assignments.items()},
        seed=f"{dataset.seed} {hospital.name} folds",
    )
    return {
        patient: PatientAssignment(split, new_buckets[patient])
        for patient, split in new_splits.items()
    }


def _split_new_patients(
    strata: dict[str, int], existing_splits: dict[str, Split], dataset: Dataset, hospital: Hospital
) -> dict[str, Split]:
    return split_patients(
        strata,
        existing_splits=existing_splits,
        config=SplitConfig(dataset.validation_percent, dataset.test_percent, hospital.min_patients),
        seed=f"{dataset.seed} {hospital.name}",
    )


def compute_strata(patient_labels: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Return each patient's stratum: the highest label in `patient_labels` for that patient."""
    strata: dict[str, int] = {}
    for patient, label in patient_labels:
        if label > strata.get(patient, 0):
            strata[patient] = label
    return strata


def compute_patient_splits(
    participation: Participation, strata: dict[str, int], dataset: Dataset
) -> dict[str, Split]:
    """Estimate a split for each patient in `strata`: the stored split, or else a new assignment.

    Unlike `plan_partition`, this does not follow changes of id. `dataset` supplies the seed and
    the split percentages for new assignments.
    """
    if participation.test_only:
        return dict.fromkeys(strata, "test")
    hospital = participation.hospital
    patient_splits = participation.study.patient_splits.filter(hospital=hospital)
    existing_splits = cast(dict[str, Split], dict(patient_splits.values_list("patient", "split")))
    return existing_splits | _split_new_patients(strata, existing_splits, dataset, hospital)


def compute_split_counts(rows: list[ManifestRow], outcome: Outcome) -> dict[str, Any]:
    """Count the images and patients in `rows`, as one value of `DatasetPartition.counts`."""
    count_by_label = Counter(row.label for row in rows)
    return {
        "images": len(rows),
        "patients": len({row.patient for row in rows}),
        outcome.name: {str(label): count_by_label[label] for label in outcome.labels},
    }
