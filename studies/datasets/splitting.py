"""Stratified assignment of one hospital's patients to splits and to cross-validation folds."""

import random
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass

from federation.formats.manifest import SPLITS, ManifestRow, Split

FOLD_COUNT = 5
BUCKETS_PER_FOLD = 2
BUCKET_COUNT = FOLD_COUNT * BUCKETS_PER_FOLD
MAX_VALIDATION_BUCKETS = 4


@dataclass(frozen=True)
class SplitConfig:
    validation_percent: int
    test_percent: int
    min_patients: int
    """The minimum number of patients that the hospital evaluates a model on."""

    def compute_split_sizes(self, patient_count: int) -> dict[Split, int]:
        """Return the number of patients in each split, out of `patient_count`.

        The validation and test splits are raised to `min_patients`, provided that `patient_count`
        is large enough for every split to have `min_patients`.
        """
        min_size = self.min_patients if patient_count >= len(SPLITS) * self.min_patients else 0
        validation_size = max(round(patient_count * self.validation_percent / 100), min_size)
        test_size = max(round(patient_count * self.test_percent / 100), min_size)
        train_size = patient_count - validation_size - test_size
        return {"train": train_size, "validation": validation_size, "test": test_size}


def split_patients(
    strata: Mapping[str, int],
    *,
    existing_splits: Mapping[str, Split],
    config: SplitConfig,
    seed: str,
) -> dict[str, Split]:
    """Assign a split to each patient in `strata` that is not in `existing_splits`.

    Each stratum is divided in the same proportions. The result depends on the order of `strata`
    and not on its keys, which are pseudonyms and so differ between installations.
    """
    existing_sizes = Counter(
        existing_splits[patient] for patient in strata if patient in existing_splits
    )
    quotas = {
        split: max(0, size - existing_sizes[split])
        for split, size in config.compute_split_sizes(len(strata)).items()
    }
    total_quota = sum(quotas.values())
    new_patients = _order_new_patients(strata, existing_splits, seed)

    # Assign each patient to the split with the largest deficit relative to its pro rata quota.
    # Deficits are scaled by `total_quota` to remain integers. The split's name breaks ties.
    assigned_counts = Counter[Split]()
    new_splits = {}
    for patient_number, patient in enumerate(new_patients, start=1):
        _, split = max(
            (quotas[split] * patient_number - assigned_counts[split] * total_quota, split)
            for split in SPLITS
        )
        new_splits[patient] = split
        assigned_counts[split] += 1
    return new_splits


def assign_fold_buckets(
    strata: Mapping[str, int], *, existing_buckets: Mapping[str, int], seed: str
) -> dict[str, int]:
    """Assign a fold bucket to each patient in `strata` that is not in `existing_buckets`.

    Patients are assigned stratum by stratum to the smallest bucket. Ties go to even buckets first,
    so that consecutive patients are in different folds.
    """
    bucket_sizes = Counter(
        existing_buckets[patient] for patient in strata if patient in existing_buckets
    )
    new_buckets = {}
    for patient in _order_new_patients(strata, existing_buckets, seed):
        smallest_bucket = min(
            range(BUCKET_COUNT),
            key=lambda bucket: (bucket_sizes[bucket], bucket % BUCKETS_PER_FOLD),
        )
        new_buckets[patient] = smallest_bucket
        bucket_sizes[smallest_bucket] += 1
    return new_buckets


def build_fold_splits(
    rows: list[ManifestRow], fold: int, *, min_patients: int
) -> dict[Split, list[ManifestRow]]:
    """Split `rows` for cross-validation fold `fold`, from 1 to `FOLD_COUNT`.

    The fold's two buckets are the test split. The next bucket is the validation split, which is
    extended by further buckets, up to `MAX_VALIDATION_BUCKETS`, until it has `min_patients`.
    """
    first_test_bucket = BUCKETS_PER_FOLD * (fold - 1)
    rows_with_offsets = [
        (row, (row.fold_bucket - first_test_bucket) % BUCKET_COUNT) for row in rows
    ]

    def select_rows(start_offset: int, end_offset: int) -> list[ManifestRow]:
        return [row for row, offset in rows_with_offsets if start_offset <= offset < end_offset]

    test_end = BUCKETS_PER_FOLD
    for validation_end in range(test_end + 1, test_end + MAX_VALIDATION_BUCKETS + 1):
        validation_rows = select_rows(test_end, validation_end)
        if len({row.patient for row in validation_rows}) >= min_patients:
            break
    return {
        "train": select_rows(validation_end, BUCKET_COUNT),
        "validation": validation_rows,
        "test": select_rows(0, test_end),
    }


def _order_new_patients(
    strata: Mapping[str, int], assigned_patients: Container[str], seed: str
) -> list[str]:
    """Return the patients not in `assigned_patients`, sorted by stratum and shuffled within it."""
    new_patients = [patient for patient in strata if patient not in assigned_patients]
    random.Random(seed).shuffle(new_patients)  # noqa: S311
    return sorted(new_patients, key=lambda patient: strata[patient])
