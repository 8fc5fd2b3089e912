from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from studies.datasets.splitting import SplitConfig, split_patients

DEFAULT_CONFIG = SplitConfig(validation_percent=20, test_percent=10, min_patients=5)
strata_strategy = st.lists(st.integers(1, 5), max_size=300).map(
    lambda strata: {f"p{index}": stratum for index, stratum in enumerate(strata)}
)
deterministic_settings = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def assign_splits(strata, existing_splits=None, seed="s"):
    return split_patients(
        strata, existing_splits=existing_splits or {}, config=DEFAULT_CONFIG, seed=seed
    )


@deterministic_settings
@given(strata_strategy)
def test_split_sizes_are_exact_overall_and_proportional_within_each_stratum(strata):
    split_by_patient = assign_splits(strata)
    expected_sizes = DEFAULT_CONFIG.compute_split_sizes(len(strata))
    assert Counter(split_by_patient.values()) == +Counter(expected_sizes)
    for stratum, patient_count in Counter(strata.values()).items():
        stratum_sizes = Counter(
            split_by_patient[patient] for patient in strata if strata[patient] == stratum
        )
        for split, size in expected_sizes.items():
            assert abs(stratum_sizes[split] - patient_count * size / len(strata)) < 2


@deterministic_settings
@given(strata_strategy, st.integers(0, 300))
def test_only_patients_without_a_split_are_assigned(strata, existing_count):
    existing_splits = assign_splits(dict(list(strata.items())[:existing_count]))
    assert assign_splits(strata, existing_splits).keys() == strata.keys() - existing_splits.keys()


def test_default_split_is_70_20_10_and_small_splits_are_raised_to_min_patients():
    assert DEFAULT_CONFIG.compute_split_sizes(200) == {"train": 140, "validation": 40, "test": 20}
    assert DEFAULT_CONFIG.compute_split_sizes(20) == {"train": 10, "validation": 5, "test": 5}


def test_splits_depend_on_the_seed_and_not_on_pseudonyms():
    strata = {f"p{index}": index % 5 for index in range(60)}
    renamed_strata = {patient[::-1]: stratum for patient, stratum in strata.items()}
    expected_splits = {patient[::-1]: split for patient, split in assign_splits(strata).items()}
    assert assign_splits(renamed_strata) == expected_splits
    assert assign_splits(strata, seed="other") != assign_splits(strata)
