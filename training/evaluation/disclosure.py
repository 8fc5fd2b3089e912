"""Select the images to score, so that no result or difference of results isolates one patient.

The hub knows each image's label and patient. A confusion matrix has a row for each class and a
histogram one for each side (positive or negative), so each row is a separate result.

A relabelled image cancels out of a difference of two results that ignore its change of label. So
sets are compared by image and class (matrix rows), by image and side (histogram rows), and by image
alone (column sums).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from training.evaluation.metrics import BINARY_METRICS, METRIC_LABELS


class DisclosurePolicy(NamedTuple):
    min_patients: int
    suppress_single_patient_classes: bool = True


class Observation(NamedTuple):
    image: str  # Identifies the image's content.
    class_index: int
    is_positive: bool


# The patient of each observation.
ScoredSet = dict[Observation, str]
_GetGroup = Callable[[Observation], int]
_get_class: _GetGroup = attrgetter("class_index")
_get_side: _GetGroup = attrgetter("is_positive")


def _merge_classes(observations: ScoredSet) -> ScoredSet:
    """Return `observations` with one class for each side, as a histogram counts them."""
    return {
        Observation(key.image, int(key.is_positive), key.is_positive): patient
        for key, patient in observations.items()
    }


def _remove_labels(observations: ScoredSet) -> ScoredSet:
    """Return `observations` with a constant label, as a matrix's column sums count them."""
    return {Observation(key.image, 0, False): patient for key, patient in observations.items()}


def count_patients(observations: ScoredSet) -> int:
    return len(set(observations.values()))


def select_observations(
    observations: ScoredSet, policy: DisclosurePolicy
) -> tuple[ScoredSet, bool]:
    """Return the `observations` to score, and whether their confusion matrix may be reported.

    A single-patient class is excluded, so that no score depends on its images. If that would leave
    fewer than `policy.min_patients` patients, or remove a side (positive or negative) with several
    patients, all `observations` are instead scored by side only, with no matrix.
    """
    remaining = _remove_single_patient_classes(observations, policy)
    lost_sides = set(map(_get_side, observations)) - set(map(_get_side, remaining))
    lost_sides -= _find_single_patient_groups(observations, _get_side, policy)
    if lost_sides or count_patients(remaining) < policy.min_patients:
        return observations, False
    return remaining, True


def _remove_single_patient_classes(observations: ScoredSet, policy: DisclosurePolicy) -> ScoredSet:
    classes = _find_single_patient_groups(observations, _get_class, policy)
    return {key: patient for key, patient in observations.items() if key.class_index not in classes}


def has_small_difference(
    observations: ScoredSet, earlier_sets: Sequence[ScoredSet], policy: DisclosurePolicy
) -> bool:
    """Return whether `observations` and one of `earlier_sets` differ by too few patients.

    A difference by class, by side or by image alone is too small if it is non-empty and below
    `policy.min_patients`.
    """
    differences = _list_differences(observations, earlier_sets)
    for project in (_merge_classes, _remove_labels):
        differences += _list_differences(project(observations), map(project, earlier_sets))
    return any(0 < count_patients(difference) < policy.min_patients for difference in differences)


def remove_single_patient_differences(
    observations: ScoredSet, earlier_sets: Sequence[ScoredSet], policy: DisclosurePolicy
) -> ScoredSet:
    """Filter `observations` until no class or side differs from `earlier_sets` by one patient."""
    while True:
        remaining = _remove_single_patient_classes(observations, policy)
        for earlier in earlier_sets:
            remaining = _remove_differing_classes(remaining, earlier, policy)
            remaining = _remove_differing_sides(remaining, earlier, policy)
        if len(remaining) == len(observations):
            return remaining
        observations = remaining


def _remove_differing_classes(
    observations: ScoredSet, earlier: ScoredSet, policy: DisclosurePolicy
) -> ScoredSet:
    """Filter each class of `observations` that differs from `earlier` by one patient.

    Remove that patient's observations if they are new, and otherwise the whole class.
    """
    difference = _compute_difference(observations, earlier)
    shared_classes = {key.class_index for key in observations if key in earlier}
    classes = _find_single_patient_groups(difference, _get_class, policy) & shared_classes
    reduced_classes = {key.class_index for key in difference if key in earlier}
    return {
        key: patient
        for key, patient in observations.items()
        if key.class_index not in classes
        or (key in earlier and key.class_index not in reduced_classes)
    }


def _remove_differing_sides(
    observations: ScoredSet, earlier: ScoredSet, policy: DisclosurePolicy
) -> ScoredSet:
    """Filter each side of `observations` that differs from `earlier` by one patient."""
    remaining = _remove_differing_classes(
        _merge_classes(observations), _merge_classes(earlier), policy
    )
    images = {key.image for key in remaining}
    return {key: patient for key, patient in observations.items() if key.image in images}


def list_safe_metrics(
    observations: ScoredSet, other_sets: Sequence[ScoredSet], policy: DisclosurePolicy
) -> set[str]:
    """Return the metrics that isolate no patient in `observations`, alone or minus `other_sets`."""
    is_too_small = 0 < count_patients(observations) < policy.min_patients
    if is_too_small or has_small_difference(observations, other_sets, policy):
        return set()
    names = set(METRIC_LABELS)
    for part in (observations, *_list_differences(observations, other_sets)):
        if _find_single_patient_groups(part, _get_class, policy):
            names &= set(BINARY_METRICS)
    by_side = _merge_classes(observations)
    for part in (by_side, *_list_differences(by_side, map(_merge_classes, other_sets))):
        for is_positive in _find_single_patient_groups(part, _get_side, policy):
            names &= {"specificity" if is_positive else "sensitivity"}
    return names


def select_slice_metrics(
    observations: ScoredSet,
    slices: Mapping[str, ScoredSet],
    other_sets: Sequence[ScoredSet],
    policy: DisclosurePolicy,
) -> dict[str, set[str]]:
    """Return the metrics that may be reported for each of `slices`, which partition `observations`.

    The complement of the reported slices in `observations` is also a result. If a metric of the
    complement identifies a patient, it is suppressed for the smallest slice too.
    """
    if len(slices) < 2:
        return {}
    names_by_size = sorted(slices, key=lambda name: (count_patients(slices[name]), name))
    metrics_by_slice = {
        name: list_safe_metrics(slices[name], [observations, *other_sets], policy)
        for name in names_by_size
    }
    safe_metrics_by_remainder: dict[tuple[str, ...], set[str]] = {}
    for metric in METRIC_LABELS:
        for name in (name for name in names_by_size if metric in metrics_by_slice[name]):
            hidden = tuple(other for other in slices if metric not in metrics_by_slice[other])
            if hidden not in safe_metrics_by_remainder:
                remainder = dict(item for other in hidden for item in slices[other].items())
                safe_metrics_by_remainder[hidden] = list_safe_metrics(remainder, [], policy)
            if metric in safe_metrics_by_remainder[hidden]:
                break
            metrics_by_slice[name].remove(metric)
    return {name: metrics for name, metrics in sorted(metrics_by_slice.items()) if metrics}


def _find_single_patient_groups(
    observations: ScoredSet, get_group: _GetGroup, policy: DisclosurePolicy
) -> set[int]:
    if policy.min_patients <= 1 or not policy.suppress_single_patient_classes:
        return set()
    patients_by_group = defaultdict(set)
    for key, patient in observations.items():
        patients_by_group[get_group(key)].add(patient)
    return {group for group, patients in patients_by_group.items() if len(patients) == 1}


def _list_differences(observations: ScoredSet, other_sets: Iterable[ScoredSet]) -> list[ScoredSet]:
    """Return the difference from each of `other_sets` that has an image of `observations`."""
    images = {key.image for key in observations}
    return [
        _compute_difference(observations, other)
        for other in other_sets
        if any(key.image in images for key in other)
    ]


def _compute_difference(observations: ScoredSet, earlier: ScoredSet) -> ScoredSet:
    """Return the symmetric difference of `observations` and `earlier`, by current patient id."""
    patient_by_image = {key.image: patient for key, patient in observations.items()}
    current_ids = {
        patient: patient_by_image[key.image]
        for key, patient in earlier.items()
        if key.image in patient_by_image
    }
    added = {key: patient for key, patient in observations.items() if key not in earlier}
    return added | {
        key: current_ids.get(patient, patient)
        for key, patient in earlier.items()
        if key not in observations
    }
