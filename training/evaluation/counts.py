"""A hospital's evaluation results: counts that are additive across hospitals, and metrics."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

# An image's score is its summed probability of the outcome's positive classes.
SCORE_BIN_COUNT = 20  # Every threshold is an edge of these bins.
FINE_SCORE_BIN_COUNT = 400  # Evenly spaced in log odds, for the pooled AUC.
BOOTSTRAP_SAMPLE_COUNT = 500

CountMatrix = list[list[int]]
Probabilities = NDArray[np.float32]


class MissingReason(StrEnum):
    """The reason for a metric's missing value or interval. The values are stored and public."""

    # No value.
    UNDEFINED = "undefined"
    SMALL_CLASS = "small_class"
    OVERLAP = "overlap"
    # No interval.
    FEW_PATIENTS = "few_patients"
    RARE_CLASS = "rare_class"
    BIASED = "biased"
    BASELINE = "baseline"
    OLD_METHOD = "old_method"


@dataclass(frozen=True)
class Suppression:
    """The count of a split's images that are excluded from its confusion matrix, and the reason."""

    reason: MissingReason
    image_count: int


@dataclass(frozen=True)
class Scores:
    """The scores of one split. If `confusion` is withheld, it is empty and its metrics are None."""

    image_count: int
    loss: float  # Mean cross-entropy.
    f1_weighted: float | None
    f1_macro: float | None  # Over the classes that occur among the labels or the predictions.
    auc: float | None  # Positive against negative classes. None if either has no image.
    majority_f1_weighted: (
        float | None
    )  # The F1 scores of a baseline that always predicts this split's most frequent class.
    majority_f1_macro: float | None
    confusion: CountMatrix  # Rows are labels, and columns are predictions.
    score_histogram: CountMatrix  # Row 0 counts negative images, and row 1 positive images.


@dataclass(frozen=True)
class BootstrapSample:
    """The counts of the test split with its patients drawn with replacement."""

    confusion: CountMatrix
    score_histogram: CountMatrix
    auc: float | None


@dataclass(frozen=True)
class Estimate:
    """A metric and its 95% confidence interval. `reason` is set if either is None."""

    value: float | None
    low: float | None
    high: float | None
    reason: MissingReason | None = None
    omitted: tuple[str, ...] = ()  # Hospitals or folds excluded from a mean or pooled metric.


@dataclass(frozen=True)
class SliceMetrics:
    image_count: int
    patient_count: int
    estimates: dict[str, Estimate]


@dataclass(frozen=True)
class SquaredPatientSizes:
    """Sums over patients of their squared image counts, for Kish's effective sample size."""

    total: int
    by_side: list[int]  # Negative images, then positive images.
    by_output: list[int]


@dataclass(frozen=True)
class EvaluationCounts:
    scores: Scores
    patient_count: int
    probability_sums: list[float]  # The sum of the scores in each bin of `score_histogram`.
    fine_score_histogram: CountMatrix
    bootstrap_samples: list[BootstrapSample]
    squared_sizes: SquaredPatientSizes | None  # None in a result of release 0.2.1.
