from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from training.evaluation import intervals, metrics
from training.evaluation.predictions import format_prediction
from training.evaluation.scoring import compute_evaluation_counts
from training.outcomes import BIRADS, LabelGrouping, PredictionTarget


def build_predictions(seed, image_count=120, present_labels=BIRADS.labels, skill=1.5):
    """Return labels and better-than-chance probabilities, with four images per patient."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(present_labels, image_count // 4).repeat(4)
    odds = np.exp(rng.normal(size=(image_count, 5)) + skill * np.eye(5)[labels - 1])
    return labels.tolist(), (odds / odds.sum(1, keepdims=True)).astype(np.float32)


def build_counts(labels, probabilities, patients=None, threshold=0.5):
    return compute_evaluation_counts(
        labels,
        probabilities,
        PredictionTarget(),
        patients or [i // 4 for i in range(len(labels))],
        1,
        threshold=threshold,
    )


def compute_reference_metrics(labels, probabilities, threshold):
    labels, scores = np.array(labels), probabilities[:, 3:].sum(1)
    predictions = np.where(
        scores >= threshold, probabilities[:, 3:].argmax(1) + 4, probabilities[:, :3].argmax(1) + 1
    )
    observed, predicted = calibration_curve(labels >= 4, scores, n_bins=10)
    sizes = np.histogram(scores, 10, (0, 1))[0]
    return {
        metrics.AUC_KEY: sk.roc_auc_score(labels >= 4, scores),
        "f1_weighted": sk.f1_score(labels, predictions, average="weighted"),
        "f1_macro": sk.f1_score(labels, predictions, average="macro"),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predictions),
        "kappa": sk.cohen_kappa_score(
            labels, predictions, labels=BIRADS.labels, weights="quadratic"
        ),
        "sensitivity": sk.recall_score(labels >= 4, scores >= threshold),
        "specificity": sk.recall_score(labels < 4, scores < threshold),
        "calibration_error": np.average(abs(observed - predicted), weights=sizes[sizes > 0]),
    }


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("present_labels", [BIRADS.labels, (1, 2, 5)])
def test_metrics_match_scikit_learn(present_labels):
    data = build_predictions(0, present_labels=present_labels)
    actual, expected = (
        metrics.compute_metrics(build_counts(*data, threshold=0.35), 0.35),
        compute_reference_metrics(*data, 0.35),
    )
    assert {name: actual[name].samples[0] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_pooled_metrics_match_scikit_learn_on_concatenated_images():
    first, second = build_predictions(1), build_predictions(2, image_count=60, skill=0.5)
    actual = metrics.compute_pooled_metrics(
        {"a": build_counts(*first), "b": build_counts(*second)}, 0.5
    )
    expected = compute_reference_metrics(
        first[0] + second[0], np.vstack([first[1], second[1]]), 0.5
    )
    assert {name: actual[name].samples[0] for name in expected} == pytest.approx(expected, abs=2e-3)


def compute_interval_width(metric):
    actual = intervals.compute_estimate(metric)
    assert actual.low < actual.value < actual.high
    return actual.high - actual.low


def test_bootstrap_resamples_patients_not_images():
    labels, probabilities = build_predictions(3, image_count=600)
    copies = labels, probabilities[::4].repeat(4, axis=0)
    by_patient, by_image = (
        compute_interval_width(
            metrics.compute_metrics(build_counts(*copies, patients), 0.5)[metrics.AUC_KEY]
        )
        for patients in (None, list(range(600)))
    )
    assert by_patient / by_image == pytest.approx(2, rel=0.25)


def test_paired_difference_has_a_smaller_variance():
    labels, probabilities = build_predictions(4)
    perturbed = probabilities * np.random.default_rng(0).uniform(0.9, 1.1, (120, 5)).astype("f")
    first, second = (
        metrics.compute_metrics(
            build_counts(labels, run_probabilities / run_probabilities.sum(1, keepdims=True)), 0.5
        )[metrics.AUC_KEY]
        for run_probabilities in (probabilities, perturbed)
    )
    assert (
        intervals.compute_difference(first, second).samples[1:].std() < first.samples[1:].std() / 4
    )


def test_mean_names_the_hospital_that_it_lacks_for_each_metric():
    both, benign = (
        metrics.compute_metrics(build_counts(*build_predictions(5, present_labels=p)), 0.5)
        for p in (BIRADS.labels, (1, 2))
    )
    mean = metrics.compute_estimates(metrics.compute_mean_metrics({"a": both, "b": benign}))
    assert mean[metrics.AUC_KEY].value == both[metrics.AUC_KEY].samples[0]
    assert {name: estimate.omitted for name, estimate in mean.items() if estimate.omitted} == {
        metrics.AUC_KEY: ("b",),
        "sensitivity": ("b",),
    }


@pytest.mark.parametrize("grouping", LabelGrouping)
@pytest.mark.parametrize("threshold", [0.05, 0.35, 0.5, 0.95])
def test_one_decision_gives_the_matrix_the_sensitivity_and_each_prediction(grouping, threshold):
    target, generator = PredictionTarget(grouping=grouping), np.random.default_rng(0)
    labels = generator.integers(1, 6, 200).tolist()
    # Multiples of 0.05, so that many scores are at the threshold.
    shares = np.ones(target.output_count) / target.output_count
    probabilities = (generator.multinomial(20, shares, 200) / 20).astype(np.float32)
    counts = compute_evaluation_counts(
        labels, probabilities, target, range(200), 0, threshold=threshold
    )
    actual, confusion = (
        metrics.compute_metrics(counts, threshold),
        np.array(counts.scores.confusion),
    )
    for name, side in [
        ("sensitivity", target.positive_outputs),
        ("specificity", target.negative_outputs),
    ]:
        assert actual[name].samples[0] == confusion[side][:, side].sum() / confusion[side].sum()

    predictions = [format_prediction(row, target, threshold) for row in probabilities]
    outputs = [target.output_names.index(str(item["birads"])) for item in predictions]
    assert [item["suspicious"] for item in predictions] == [
        output in target.positive_outputs for output in outputs
    ]
    assert (sk.confusion_matrix(target.get_output_indices(labels), outputs) == confusion).all()


def test_threshold_maximises_youden_index():
    negatives, positives = np.zeros((2, 20), int)
    negatives[[1, 4]], positives[[5, 12]] = 10, 10
    assert metrics.select_threshold([[negatives.tolist(), positives.tolist()]]) == 0.25


def test_bootstrap_of_a_small_class_does_not_link_the_images_of_a_patient():
    labels, probabilities = build_predictions(6, image_count=32, present_labels=(1, 4))
    # Exchange two images between two patients of one class.
    first, second = np.flatnonzero(np.equal(labels, 4))[[0, -1]]
    patients = [index // 4 for index in range(32)]
    exchanged = patients.copy()
    exchanged[first], exchanged[second] = patients[second], patients[first]
    assert build_counts(labels, probabilities, patients) == build_counts(
        labels, probabilities, exchanged
    )


def test_pooled_metrics_are_withheld_if_every_hospital_withholds_its_matrix():
    counts = build_counts(*build_predictions(1))
    counts = replace(counts, scores=replace(counts.scores, confusion=[]))
    pooled = metrics.compute_pooled_metrics({"a": counts, "b": None}, 0.5)
    assert {metric.reason for metric in pooled.values()} == {"small_class"}
