"""Confidence intervals of metrics, of their means and of their paired differences.

Every interval comes from `compute_estimate`. `benchmarks/intervals.py` simulates their coverage.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.evaluation.counts import Estimate, MissingReason

FloatArray = NDArray[np.floating[Any]]

NORMAL_QUANTILE = 1.96
CONTINUITY_CORRECTION = 0.25  # In patients. Wilson's coverage falls to 84% near 0 and 1 without it.
# The bootstrap draws small classes independently, which omits the correlation between them.
VARIANCE_INFLATION = 1.3
MIN_EFFECTIVE_PATIENTS = 3


@dataclass(frozen=True)
class Metric:
    """A metric on one test set, with the inputs of its confidence interval."""

    samples: FloatArray  # The value, then its bootstrap samples. NaN means undefined.
    effective_patient_count: float = 0
    bounds: tuple[float, float] = (0, 1)
    reason: MissingReason | None = None  # If set, the metric has no interval.
    omitted: tuple[str, ...] = ()  # Hospitals or folds excluded from a mean or pooled metric.

    @property
    def is_defined(self) -> bool:
        return not math.isnan(self.samples[0])


def compute_estimate(metric: Metric) -> Estimate:
    """Return the value of `metric`, and its 95% interval or a `MissingReason`."""
    if not metric.is_defined:
        is_withheld = metric.reason in (MissingReason.SMALL_CLASS, MissingReason.OVERLAP)
        return Estimate(None, None, None, metric.reason if is_withheld else MissingReason.UNDEFINED)
    value, samples = float(metric.samples[0]), metric.samples[1:]
    defined_samples = samples[~np.isnan(samples)]
    has_enough_patients = metric.effective_patient_count >= MIN_EFFECTIVE_PATIENTS
    has_enough_samples = 2 * len(defined_samples) > len(samples)
    if metric.reason or not has_enough_patients or not has_enough_samples:
        reason = metric.reason or MissingReason.FEW_PATIENTS
        return Estimate(value, None, None, reason, metric.omitted)
    minimum, maximum = metric.bounds
    scale = maximum - minimum
    low, high = _compute_wilson_interval(
        (value - minimum) / scale,
        VARIANCE_INFLATION * float(defined_samples.var()) / scale**2,
        metric.effective_patient_count,
    )
    return Estimate(value, minimum + low * scale, minimum + high * scale, None, metric.omitted)


def _compute_wilson_interval(
    proportion: float, variance: float, patient_count: float
) -> tuple[float, float]:
    """Return Wilson's score interval of `proportion`, using the bootstrap's `variance`.

    `variance` replaces the binomial variance. Unlike a percentile interval, the result has a
    non-zero width when every patient has the same result.
    """
    pseudo_count = NORMAL_QUANTILE**2
    count_variance = variance * patient_count**3 / (patient_count - 1)
    centre = patient_count * proportion + pseudo_count / 2
    margin = NORMAL_QUANTILE * math.sqrt(count_variance + pseudo_count / 4) + CONTINUITY_CORRECTION
    total_count = patient_count + pseudo_count
    return max((centre - margin) / total_count, 0), min((centre + margin) / total_count, 1)


def compute_mean(metric_by_name: Mapping[str, Metric]) -> Metric:
    """Return the mean of `metric_by_name`, over independent hospitals or folds.

    The result's `omitted` lists the names whose metric is undefined.
    """
    defined = [metric for metric in metric_by_name.values() if metric.is_defined]
    if not defined:
        return next(iter(metric_by_name.values()))
    if len(metric_by_name) == 1:
        return defined[0]
    omitted = [name for name, metric in metric_by_name.items() if not metric.is_defined]
    omitted += [name for metric in defined for name in metric.omitted]
    rows = [metric.samples for metric in defined]
    if len(rows) > 1:
        rows = [np.where(np.isnan(row), row[0], row) for row in rows]
    return Metric(
        np.mean(rows, axis=0),
        combine_patient_counts([metric.effective_patient_count for metric in defined]),
        defined[0].bounds,
        min((metric.reason for metric in defined if metric.reason), default=None),
        tuple(sorted(set(omitted))),
    )


def combine_patient_counts(patient_counts: list[float]) -> float:
    """Return the effective size of an unweighted mean over groups of sizes `patient_counts`."""
    if not patient_counts or min(patient_counts) <= 0:
        return 0
    return round(len(patient_counts) ** 2 / sum(1 / count for count in patient_counts), 6)


def compute_difference(metric: Metric, baseline: Metric) -> Metric | None:
    """Return `metric` minus `baseline`, which must be for the same test split.

    Return None if suppression differs between `metric` and `baseline`, because their bootstrap
    samples are then not paired.
    """
    counts = metric.effective_patient_count, baseline.effective_patient_count
    if len(metric.omitted) != len(baseline.omitted) or (all(counts) and counts[0] != counts[1]):
        return None
    scale = metric.bounds[1] - metric.bounds[0]
    return replace(
        metric,
        samples=metric.samples - baseline.samples,
        bounds=(-scale, scale),
        reason=metric.reason or baseline.reason,
    )
