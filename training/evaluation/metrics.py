"""Metrics from counts, by scikit-learn's definitions, vectorised over the bootstrap samples.

In every metric's array, index 0 is the test split itself and the rest are its bootstrap samples.
NaN means undefined.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.evaluation.counts import (
    BOOTSTRAP_SAMPLE_COUNT,
    SCORE_BIN_COUNT,
    BootstrapSample,
    CountMatrix,
    Estimate,
    EvaluationCounts,
    MissingReason,
)
from training.evaluation.intervals import (
    FloatArray,
    Metric,
    combine_patient_counts,
    compute_estimate,
    compute_mean,
)

MetricSet = dict[str, Metric]

# The public, stored key of the AUC of the positive classes, for every outcome.
AUC_KEY = "auc_suspicious"
METRIC_LABELS = {
    AUC_KEY: "AUC",
    "f1_weighted": "Weighted F1",
    "majority_f1_weighted": "Weighted F1, majority baseline",
    "f1_macro": "Macro F1",
    "majority_f1_macro": "Macro F1, majority baseline",
    "balanced_accuracy": "Balanced accuracy",
    "kappa": "Quadratic kappa",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "calibration_error": "Calibration error",
}
# Metrics that depend only on the score, and so are comparable between label groupings.
BINARY_METRICS = (AUC_KEY, "sensitivity", "specificity", "calibration_error")
CALIBRATION_BIN_COUNT = 10
SAMPLE_DECIMALS = 5  # Bootstrap samples are stored with this precision.
# A mean over classes has an interval only if every class has this effective number of patients.
MIN_CLASS_PATIENTS = 5


@dataclass(frozen=True)
class CalibrationPoint:
    image_count: int
    mean_score: float
    positive_fraction: float


def build_missing_metrics(reason: MissingReason) -> MetricSet:
    samples = np.full(BOOTSTRAP_SAMPLE_COUNT + 1, np.nan)
    return dict.fromkeys(METRIC_LABELS, Metric(samples, reason=reason))


def compute_metrics(counts: EvaluationCounts, threshold: float) -> MetricSet:
    """Return the metrics of `counts`, whose confusion matrix must be computed at `threshold`."""
    if not counts.scores.score_histogram:
        return build_missing_metrics(MissingReason.SMALL_CLASS)
    confusion, histogram, auc = _stack_samples(counts)
    return _build_metrics([counts], confusion, histogram, auc, threshold)


def compute_pooled_metrics(
    counts_by_hospital: Mapping[str, EvaluationCounts | None],
    threshold: float,
    missing_reason: MissingReason = MissingReason.UNDEFINED,
) -> MetricSet:
    """Return the metrics of the summed `counts_by_hospital` that have a confusion matrix.

    The AUC comes from the fine histogram, and its variance from the coarse one. `missing_reason`
    applies if no hospital has counts.
    """
    pooled = {
        name: counts
        for name, counts in counts_by_hospital.items()
        if counts and counts.scores.confusion
    }
    if not pooled:
        is_withheld = any(counts_by_hospital.values())
        return build_missing_metrics(MissingReason.SMALL_CLASS if is_withheld else missing_reason)
    hospital_counts = list(pooled.values())
    confusions, histograms, aucs = zip(*map(_stack_samples, hospital_counts), strict=True)
    confusion, histogram = np.sum(confusions, axis=0), np.sum(histograms, axis=0)
    auc = aucs[0]
    if len(pooled) > 1:
        fine_histogram = np.sum([counts.fine_score_histogram for counts in hospital_counts], axis=0)
        coarse_auc = compute_histogram_auc(histogram)
        auc = coarse_auc - coarse_auc[0] + compute_histogram_auc(fine_histogram)
    metrics = _build_metrics(hospital_counts, confusion, histogram, auc, threshold)
    omitted = tuple(sorted(counts_by_hospital.keys() - pooled.keys()))
    return {name: replace(metric, omitted=omitted) for name, metric in metrics.items()}


def compute_mean_metrics(metrics_by_name: Mapping[str, MetricSet]) -> MetricSet:
    """Return the mean of each metric over `metrics_by_name`, keyed by hospital or fold."""
    return {
        metric: compute_mean(
            {name: metrics_by_name[name][metric] for name in sorted(metrics_by_name)}
        )
        for metric in METRIC_LABELS
    }


def compute_estimates(metrics: MetricSet) -> dict[str, Estimate]:
    return {name: compute_estimate(metrics[name]) for name in METRIC_LABELS}


def select_threshold(score_histograms: Sequence[CountMatrix]) -> float:
    """Return the bin edge that maximises Youden's index on `score_histograms`.

    A tie is resolved to the edge nearest to 0.5.
    """
    histogram = np.sum([histogram for histogram in score_histograms if histogram], axis=0)
    if not histogram.any() or not histogram.sum(axis=1).all():
        return 0.5
    fraction_below = histogram.cumsum(axis=1)[:, :-1] / histogram.sum(axis=1, keepdims=True)
    youden_indices = (fraction_below[0] - fraction_below[1]).round(9).tolist()
    best_edge = max(
        range(1, SCORE_BIN_COUNT),
        key=lambda edge: (youden_indices[edge - 1], -abs(edge - SCORE_BIN_COUNT / 2)),
    )
    return best_edge / SCORE_BIN_COUNT


def compute_calibration_curve(
    hospital_counts: Sequence[EvaluationCounts],
) -> list[CalibrationPoint]:
    """Return a point for each non-empty score bin of width 0.1 in `hospital_counts`."""
    hospital_counts = [counts for counts in hospital_counts if counts.scores.score_histogram]
    if not hospital_counts:
        return []
    histogram = _merge_bins(
        np.sum([counts.scores.score_histogram for counts in hospital_counts], axis=0)
    )
    score_sums = _merge_bins(
        np.sum([counts.probability_sums for counts in hospital_counts], axis=0)
    )
    bins = np.stack([histogram.sum(axis=0), histogram[1], score_sums], axis=1).tolist()
    return [
        CalibrationPoint(int(image_count), score_sum / image_count, positive_count / image_count)
        for image_count, positive_count, score_sum in bins
        if image_count
    ]


def compute_f1(confusion: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weighted and the macro average of the F1 score of `confusion`."""
    label_counts, prediction_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)
    class_f1 = _divide_or_nan(
        2 * confusion.diagonal(axis1=-2, axis2=-1), label_counts + prediction_counts
    )
    weighted_f1 = np.nansum(class_f1 * label_counts, axis=-1) / label_counts.sum(axis=-1)
    return weighted_f1, np.nanmean(class_f1, axis=-1)


def build_majority_confusion(confusion: FloatArray) -> FloatArray:
    """Return the confusion matrix of always predicting the most frequent label of `confusion`."""
    label_counts = confusion.sum(axis=-1)
    one_hot_majority = np.eye(label_counts.shape[-1])[label_counts.argmax(-1), None]
    return np.asarray(label_counts[..., None] * one_hot_majority)


def compute_histogram_auc(histogram: NDArray[Any]) -> FloatArray:
    """Return the AUC of the score `histogram`. Two images in one bin count as a tie."""
    negatives, positives = histogram[..., 0, :], histogram[..., 1, :]
    concordant_pairs = (positives * (negatives.cumsum(axis=-1) - negatives / 2)).sum(axis=-1)
    return _divide_or_nan(concordant_pairs, negatives.sum(axis=-1) * positives.sum(axis=-1))


def _stack_samples(counts: EvaluationCounts) -> tuple[FloatArray, FloatArray, FloatArray]:
    scores = counts.scores
    original = BootstrapSample(scores.confusion, scores.score_histogram, scores.auc)
    samples = [original, *counts.bootstrap_samples]
    return (
        np.array([sample.confusion for sample in samples], float),
        np.array([sample.score_histogram for sample in samples], float),
        np.array([sample.auc for sample in samples], float),
    )


def _build_metrics(
    hospital_counts: Sequence[EvaluationCounts],
    confusion: FloatArray,
    histogram: FloatArray,
    auc: FloatArray,
    threshold: float,
) -> MetricSet:
    probability_sums = np.sum([counts.probability_sums for counts in hospital_counts], axis=0)
    samples = {AUC_KEY: auc, **_compute_binary_samples(histogram, probability_sums, threshold)}
    if confusion.size:
        samples |= _compute_class_samples(confusion)
    metrics = build_missing_metrics(MissingReason.SMALL_CLASS)
    patient_counts = _compute_effective_patient_counts(hospital_counts, confusion[0], histogram[0])
    for name, values in samples.items():
        patient_count = patient_counts.get(name, 0)
        metrics[name] = Metric(
            np.concatenate([values[:1], values[1:].round(SAMPLE_DECIMALS)]),
            patient_count,
            bounds=(-1, 1) if name == "kappa" else (0, 1),
            reason=_find_missing_reason(name, patient_counts),
        )
    return metrics


def _find_missing_reason(name: str, patient_counts: dict[str, float]) -> MissingReason | None:
    if not patient_counts:
        return MissingReason.OLD_METHOD
    if name.startswith("majority"):
        return MissingReason.BASELINE
    if (
        name == "calibration_error"
    ):  # Sampling noise in each bin biases the calibration error upwards.
        return MissingReason.BIASED
    return None if name in patient_counts else MissingReason.RARE_CLASS


def _compute_effective_patient_counts(
    hospital_counts: Sequence[EvaluationCounts], confusion: FloatArray, histogram: FloatArray
) -> dict[str, float]:
    """Return each metric's effective patient count in `hospital_counts`, by Kish's formula."""
    sizes = [counts.squared_sizes for counts in hospital_counts if counts.squared_sizes]
    if len(sizes) < len(hospital_counts):
        return {}

    def compute_effective_sizes(image_counts: Any, squared_sizes: list[Any]) -> Any:
        return (image_counts**2 / np.sum(squared_sizes, axis=0).clip(min=1)).tolist()

    side_counts = compute_effective_sizes(histogram.sum(axis=1), [size.by_side for size in sizes])
    two_sided_count = combine_patient_counts(side_counts)
    patient_counts = {
        "specificity": side_counts[0],
        "sensitivity": side_counts[1],
        AUC_KEY: two_sided_count / 2,  # The harmonic mean of the two sides.
        "kappa": two_sided_count / 2,
        "f1_weighted": compute_effective_sizes(histogram.sum(), [size.total for size in sizes]),
    }
    if confusion.size:
        class_counts = compute_effective_sizes(
            confusion.sum(axis=1), [size.by_output for size in sizes]
        )
        if min(class_counts) >= MIN_CLASS_PATIENTS:
            class_mean_count = combine_patient_counts(class_counts)
            patient_counts |= dict.fromkeys(("f1_macro", "balanced_accuracy"), class_mean_count)
    return patient_counts


def _compute_class_samples(confusion: FloatArray) -> dict[str, FloatArray]:
    label_counts, prediction_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)
    f1_weighted, f1_macro = compute_f1(confusion)
    majority_f1_weighted, majority_f1_macro = compute_f1(build_majority_confusion(confusion))
    recalls = _divide_or_nan(confusion.diagonal(0, 1, 2), label_counts)

    class_indices = np.arange(label_counts.shape[-1])
    penalty = (class_indices[:, None] - class_indices) ** 2
    chance_penalty = np.einsum("ni,ij,nj->n", label_counts, penalty, prediction_counts)
    observed_penalty = (confusion * penalty).sum(axis=(1, 2))
    return {
        "f1_weighted": f1_weighted,
        "f1_macro": f1_macro,
        "majority_f1_weighted": majority_f1_weighted,
        "majority_f1_macro": majority_f1_macro,
        "balanced_accuracy": np.nanmean(recalls, axis=-1),
        "kappa": 1 - _divide_or_nan(observed_penalty, chance_penalty / label_counts.sum(axis=-1)),
    }


def _compute_binary_samples(
    histogram: FloatArray, probability_sums: FloatArray, threshold: float
) -> dict[str, FloatArray]:
    negatives, positives = histogram[:, 0], histogram[:, 1]
    edge = round(threshold * SCORE_BIN_COUNT)
    mean_scores = np.nan_to_num(_divide_or_nan(probability_sums, histogram[0].sum(axis=0)))
    calibration_gaps = np.abs(_merge_bins(histogram.sum(axis=1) * mean_scores - positives))
    return {
        "sensitivity": _divide_or_nan(positives[:, edge:].sum(axis=-1), positives.sum(axis=-1)),
        "specificity": _divide_or_nan(negatives[:, :edge].sum(axis=-1), negatives.sum(axis=-1)),
        "calibration_error": calibration_gaps.sum(axis=-1) / histogram.sum(axis=(1, 2)),
    }


def _merge_bins(histogram: NDArray[Any]) -> FloatArray:
    """Sum adjacent bins on the last axis of `histogram` down to `CALIBRATION_BIN_COUNT`."""
    grouped_bins = histogram.reshape(*histogram.shape[:-1], CALIBRATION_BIN_COUNT, -1)
    return np.asarray(grouped_bins.sum(axis=-1))


def _divide_or_nan(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
