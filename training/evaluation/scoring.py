"""Compare a model's predictions with the labels, at the hospital that has the images."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.evaluation import metrics
from training.evaluation.counts import (
    BOOTSTRAP_SAMPLE_COUNT,
    FINE_SCORE_BIN_COUNT,
    SCORE_BIN_COUNT,
    BootstrapSample,
    EvaluationCounts,
    Probabilities,
    Scores,
    SquaredPatientSizes,
)
from training.evaluation.predictions import compute_positive_scores, decide_outputs
from training.evaluation.resampling import count_by_row, draw_multiplicities
from training.outcomes import PredictionTarget

MIN_PROBABILITY = np.finfo(np.float32).eps  # As in scikit-learn's log_loss.
_DEFAULT_TARGET = PredictionTarget()
_SCORE_BIN_EDGES = np.arange(1, SCORE_BIN_COUNT) / SCORE_BIN_COUNT
_FINE_SCORE_BIN_EDGES = 1 / (1 + np.exp(-np.linspace(-10, 10, FINE_SCORE_BIN_COUNT - 1)))


class _LabelledPredictions:
    def __init__(
        self,
        labels: Sequence[int],
        probabilities: Probabilities,
        target: PredictionTarget,
        threshold: float | None,
    ) -> None:
        self._output_count = target.output_count
        _validate_probabilities(labels, probabilities, self._output_count)
        self.true_outputs = np.array(target.get_output_indices(labels))
        self.is_positive = np.isin(self.true_outputs, target.positive_outputs)
        self.scores = compute_positive_scores(probabilities, target)
        self.score_bins = np.searchsorted(_SCORE_BIN_EDGES, self.scores, side="right")
        predicted_outputs = probabilities.argmax(axis=1)
        if threshold is not None:
            # At a bin edge, the histogram and the matrix count the same images as positive.
            edge = round(threshold * SCORE_BIN_COUNT) / SCORE_BIN_COUNT
            predicted_outputs = decide_outputs(probabilities, target, edge)
        self._confusion_cells = self.true_outputs * self._output_count + predicted_outputs
        self._score_ranks = np.unique(self.scores, return_inverse=True)[1]

    def count_samples(self, multiplicities: NDArray[Any]) -> list[BootstrapSample]:
        """Return a sample for each row of `multiplicities`, which has a count for each image."""
        size = self._output_count
        confusions = count_by_row(self._confusion_cells, multiplicities, size**2)
        histograms = self.build_histograms(self.score_bins, SCORE_BIN_COUNT, multiplicities)
        aucs = metrics.compute_histogram_auc(
            self.build_histograms(self._score_ranks, len(self.scores), multiplicities)
        )
        return [
            BootstrapSample(confusion, histogram, None if math.isnan(auc) else auc)
            for confusion, histogram, auc in zip(
                confusions.reshape(-1, size, size).tolist(),
                histograms.tolist(),
                aucs.tolist(),
                strict=True,
            )
        ]

    def build_histograms(
        self, bin_indices: NDArray[Any], bin_count: int, multiplicities: NDArray[Any]
    ) -> NDArray[Any]:
        """Return counts of shape `[samples, 2, bin_count]`: negative images, then positive."""
        flat_indices = np.where(self.is_positive, bin_count + bin_indices, bin_indices)
        return count_by_row(flat_indices, multiplicities, 2 * bin_count).reshape(-1, 2, bin_count)


def compute_scores(
    labels: Sequence[int],
    probabilities: Probabilities,
    target: PredictionTarget = _DEFAULT_TARGET,
    threshold: float | None = None,
) -> Scores:
    """Score `probabilities` against `labels`, and score the majority baseline too.

    `threshold` is None in validation, which selects it. The most probable class is then predicted.
    """
    predictions = _LabelledPredictions(labels, probabilities, target, threshold)
    (sample,) = predictions.count_samples(np.ones((1, len(labels))))
    confusion = np.array(sample.confusion, float)
    true_class_probabilities = probabilities[np.arange(len(labels)), predictions.true_outputs]
    f1_weighted, f1_macro = metrics.compute_f1(confusion)
    majority_f1_weighted, majority_f1_macro = metrics.compute_f1(
        metrics.build_majority_confusion(confusion)
    )
    return Scores(
        image_count=len(labels),
        loss=float(-np.log(true_class_probabilities.clip(MIN_PROBABILITY)).mean()),
        f1_weighted=float(f1_weighted),
        f1_macro=float(f1_macro),
        auc=sample.auc,
        majority_f1_weighted=float(majority_f1_weighted),
        majority_f1_macro=float(majority_f1_macro),
        confusion=sample.confusion,
        score_histogram=sample.score_histogram,
    )


def compute_evaluation_counts(
    labels: Sequence[int],
    probabilities: Probabilities,
    target: PredictionTarget,
    patients: Sequence[Hashable],
    seed: int,
    *,
    threshold: float = 0.5,
    with_confusion: bool = True,
    sample_count: int = BOOTSTRAP_SAMPLE_COUNT,
) -> EvaluationCounts:
    """Return the counts of `probabilities` against `labels`, bootstrapped by `patients`.

    Two calls with equal `seed`, `labels` and `patients` draw the same samples, so their results
    are paired. Without `with_confusion`, only the loss depends on more than each label's side.
    """
    predictions = _LabelledPredictions(labels, probabilities, target, threshold)
    index_by_patient = {patient: index for index, patient in enumerate(dict.fromkeys(patients))}
    patient_indices = np.array([index_by_patient[patient] for patient in patients])
    class_indices = predictions.true_outputs if with_confusion else predictions.is_positive
    bootstrap_samples = [
        sample if with_confusion else replace(sample, confusion=[])
        for multiplicities in draw_multiplicities(
            patient_indices, class_indices, seed, sample_count
        )
        for sample in predictions.count_samples(multiplicities)
    ]
    scores = compute_scores(labels, probabilities, target, threshold)
    probability_sums = np.bincount(predictions.score_bins, predictions.scores, SCORE_BIN_COUNT)
    fine_bins = np.searchsorted(_FINE_SCORE_BIN_EDGES, predictions.scores)
    (fine_histogram,) = predictions.build_histograms(
        fine_bins, FINE_SCORE_BIN_COUNT, np.ones((1, len(labels)))
    )

    def sum_squared_sizes(is_included: NDArray[Any]) -> int:
        return int(np.square(np.bincount(patient_indices, is_included)).sum())

    return EvaluationCounts(
        scores=scores if with_confusion else remove_confusion(scores),
        patient_count=len(index_by_patient),
        probability_sums=probability_sums.round(3).tolist(),
        fine_score_histogram=fine_histogram.tolist(),
        bootstrap_samples=bootstrap_samples,
        squared_sizes=SquaredPatientSizes(
            sum_squared_sizes(np.ones(len(labels))),
            [sum_squared_sizes(predictions.is_positive == side) for side in (False, True)],
            [
                sum_squared_sizes(predictions.true_outputs == index)
                for index in range(target.output_count)
            ],
        ),
    )


def remove_confusion(scores: Scores) -> Scores:
    """Return `scores` without the confusion matrix and the metrics that derive from it."""
    return Scores(
        scores.image_count,
        scores.loss,
        None,
        None,
        scores.auc,
        None,
        None,
        [],
        scores.score_histogram,
    )


def _validate_probabilities(
    labels: Sequence[int], probabilities: Probabilities, output_count: int
) -> None:
    if len(labels) == 0:
        raise ValueError("labels is empty: no images to score. Freeze a dataset with at least 1.")
    expected_shape = (len(labels), output_count)
    if probabilities.shape != expected_shape:
        raise ValueError(
            f"probabilities has shape {probabilities.shape}; expected {expected_shape}."
        )
    if not np.isfinite(probabilities).all():
        raise ValueError("probabilities has a value that is not finite. Lower the learning rate.")
