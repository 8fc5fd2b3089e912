import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from federation import protocol
from federation.worker.privacy.disclosure import coarsen_measures
from federation.worker.privacy.score_release import ScoreGate
from federation.worker.store.database import CatalogEntry
from training.evaluation.counts import MissingReason, Suppression
from training.evaluation.disclosure import DisclosurePolicy
from training.outcomes import PredictionTarget
from training.trainers.base import Evaluation


@dataclass(frozen=True)
class Image:
    number: int
    patient: str
    label: int
    view: str
    scanner: str = "a"


def build_images(patient_labels, first_patient=0):
    """Return a CC and an MLO image for each patient in `patient_labels`."""
    return [
        Image(2 * number + index, f"patient-{number}", label, view)
        for number, label in enumerate(patient_labels, first_patient)
        for index, view in enumerate(("CC", "MLO"))
    ]


IMAGES = build_images([1, 2, 4, 5] * 4)
PROBABILITIES = np.random.default_rng(0).dirichlet(np.ones(5), 200).astype(np.float32)
OTHER_PROBABILITIES = PROBABILITIES[::-1]


@pytest.fixture
def release_scores(tmp_path):
    def apply_score_gate(
        images,
        probabilities=PROBABILITIES,
        *,
        model="a",
        split="test",
        trainer="small",
        directory_name="",
    ):
        fields = {
            "manifest": "0" * 64,
            "model": model * 64,
            "trainer": {"name": trainer},
            "target": PredictionTarget(),
        }
        request = protocol.ValidateRequest(**fields)
        if split == "test":
            request = protocol.TestRequest(**fields, threshold=0.4)
        entries = [
            CatalogEntry(
                "",
                image.patient,
                "",
                True,
                f"{image.number:03}",
                view=image.view,
                scanner=image.scanner,
            )
            for image in images
        ]
        (tmp_path / directory_name).mkdir(exist_ok=True)
        gate = ScoreGate(
            request,
            entries,
            [image.label for image in images],
            data_directory=tmp_path / directory_name,
            policy=DisclosurePolicy(5),
        )
        numbers = [images[index].number for index in gate.indices]
        rows = None if probabilities is None else probabilities[numbers]
        engine_metrics = {"sum": sum(numbers)} if trainer == "engine" else {}
        return gate.release_scores(Evaluation(rows, engine_metrics))

    return apply_score_gate


def is_refused(released):
    is_empty = not (released.report or released.validation or released.slices or released.metrics)
    return is_empty and released.suppression.reason == MissingReason.OVERLAP


def count_rows(released):
    return np.sum(released.report.scores.confusion, axis=1).tolist()


@pytest.mark.parametrize(
    "splits", list(itertools.product(["validation", "test"], repeat=2)), ids=str
)
@pytest.mark.parametrize(
    "changed_images",
    [
        IMAGES[1:],
        IMAGES[8:],
        IMAGES + build_images([1], 50),
        [replace(IMAGES[0], label=2), *IMAGES[1:]],
        [replace(image, patient=f"new-{image.patient}") for image in IMAGES[1:]],
    ],
    ids=["one image", "four patients", "new patient", "one label", "new ids"],
)
def test_second_result_that_differs_by_few_patients_is_refused(
    release_scores, splits, changed_images
):
    first = release_scores(IMAGES, split=splits[0])
    assert is_refused(release_scores(changed_images, split=splits[1]))
    assert release_scores(IMAGES[::-1], split=splits[0]) == first


def test_model_is_recognised_by_its_predictions_under_another_hash(release_scores):
    release_scores(IMAGES)
    assert is_refused(release_scores(IMAGES[1:], PROBABILITIES + np.float32(1e-5), model="b"))
    assert count_rows(release_scores(IMAGES[1:], OTHER_PROBABILITIES, model="c")) == [7, 8, 0, 8, 8]


def test_engine_metrics_are_refused_like_any_other_score(release_scores):
    assert release_scores(IMAGES, None, trainer="engine").metrics
    assert is_refused(release_scores(IMAGES[1:], None, trainer="engine"))
    assert release_scores(IMAGES[1:], None, trainer="engine", model="b").metrics


def test_disjoint_and_much_larger_sets_are_scored(release_scores):
    new_images = build_images([1, 1, 1, 4, 4], 50)
    results = [release_scores(images) for images in (IMAGES, new_images, IMAGES + new_images)]
    assert [result.suppression for result in results] == [None] * 3


def test_difference_has_no_class_of_one_patient(release_scores):
    release_scores(IMAGES)
    added = IMAGES + build_images([1, 1, 1, 1, 1, 5], 50)
    assert count_rows(release_scores(added)) == [18, 8, 0, 8, 8]
    assert count_rows(release_scores(added)) == [18, 8, 0, 8, 8]

    release_scores(IMAGES, OTHER_PROBABILITIES, model="b")
    removed = [image for image in IMAGES if image.label != 1 and image.patient != "patient-3"]
    assert count_rows(release_scores(removed, OTHER_PROBABILITIES, model="b")) == [0, 8, 0, 8, 0]


def test_result_is_compared_with_an_earlier_slice(release_scores):
    release_scores(IMAGES)
    assert is_refused(release_scores([image for image in IMAGES if image.view == "CC"][1:]))


@pytest.mark.parametrize("split", ["validation", "test"])
@pytest.mark.parametrize("trainer", ["small", "engine"])
def test_no_score_depends_on_the_only_patient_of_a_class(release_scores, split, trainer):
    images = IMAGES + build_images([3], 50)
    changed = PROBABILITIES.copy()
    changed[100:102] = np.eye(5)[4]
    first = release_scores(images, split=split, trainer=trainer)
    assert first == release_scores(
        images, changed, split=split, trainer=trainer, directory_name="other"
    )
    assert first.suppression == Suppression(MissingReason.SMALL_CLASS, 2)
    others = release_scores(IMAGES, split=split, trainer=trainer, directory_name="others")
    assert replace(first, suppression=None) == others


def test_auc_is_released_for_two_positive_patients_of_different_classes(release_scores):
    images = build_images([1, 1, 1, 2, 2, 4, 5])
    report = release_scores(images).report
    is_positive = [image.label >= 4 for image in images]
    expected_auc = roc_auc_score(is_positive, PROBABILITIES[:14, 3:].sum(axis=1))
    assert report.scores.auc == pytest.approx(expected_auc)
    assert (report.scores.confusion, report.scores.f1_weighted) == ([], None)
    assert not any(sample.confusion for sample in report.bootstrap_samples)


def test_minimal_split_with_one_positive_patient_has_only_a_loss(release_scores):
    released = release_scores(build_images([1, 1, 1, 1, 5]), trainer="engine")
    report = released.report
    assert report.scores.loss > 0
    assert not any([report.scores.auc, report.scores.confusion, report.scores.score_histogram])
    assert not any([report.bootstrap_samples, report.fine_score_histogram, report.probability_sums])
    assert not any([released.metrics, released.slices])


def assign_scanners(images, patient_counts):
    names = [
        name for name, count in zip("abc", patient_counts, strict=False) for _ in range(2 * count)
    ]
    return [replace(image, scanner=name) for image, name in zip(images, names, strict=True)]


@pytest.mark.parametrize(
    ("patient_counts", "expected_names"),
    [((15, 10, 5), "abc"), ((18, 10, 2), "a"), ((28, 2), ""), ((30,), "")],
)
def test_small_slices_and_their_complements_are_suppressed(
    release_scores, patient_counts, expected_names
):
    images = assign_scanners(build_images([1, 4] * 15), patient_counts)
    assert "".join(release_scores(images).slices["scanner"]) == expected_names


def test_slice_with_one_positive_patient_and_its_complement_omit_only_disclosive_metrics(
    release_scores,
):
    labels = [*[1] * 5, 4, *[1, 4] * 4, *[1, 4] * 5]
    slices = release_scores(assign_scanners(build_images(labels), (6, 8, 10))).slices["scanner"]
    reported = {
        name: {metric for metric, item in result.estimates.items() if item.value is not None}
        for name, result in slices.items()
    }
    assert reported["a"] == reported["b"] == {"specificity"}
    assert reported["c"] == set(slices["c"].estimates)


def test_quality_measures_do_not_distinguish_similar_images():
    names = protocol.QUALITY_MEASURES
    first, second = (coarsen_measures(dict.fromkeys(names, value)) for value in (0.3612, 0.4377))
    assert first == second
    assert set(first) == {"breast_area", "breast_length", "input_area", "foreign_area"}
    assert coarsen_measures({"foreign_area": 0.0009}) == {"foreign_area": 0}


def relabel_patients(images, patient_numbers, label):
    patients = {f"patient-{number}" for number in patient_numbers}
    return [replace(item, label=label) if item.patient in patients else item for item in images]


@pytest.mark.parametrize("label", [2, 4], ids=["same side", "other side"])
def test_relabelled_patients_do_not_mask_an_excluded_image(release_scores, label):
    images = build_images([1, 2, 4, 5] * 8)
    release_scores(images)
    relabelled = relabel_patients(images, (0, 4, 8, 12), label)
    assert is_refused(release_scores([image for image in relabelled if image.number != 32]))
    assert release_scores(relabel_patients(relabelled, [16], label)).suppression is None


def test_relabelling_within_a_side_does_not_mask_its_excluded_image(release_scores):
    images = build_images([1, 2, 4, 5] * 8)
    release_scores(images)
    removed_patients = {f"patient-{number}" for number in (0, 1, 4, 5, 8)}
    remaining = [
        image
        for image in relabel_patients(images, (2, 6), 5)
        if image.number != 20 and image.patient not in removed_patients
    ]
    assert count_rows(release_scores(remaining)) == [10, 12, 0, 0, 0]
