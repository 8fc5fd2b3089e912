"""Model and training configuration as plain values. The hub imports it, so it needs no torch."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from training.outcomes import PredictionTarget


class NormalisationMethod(StrEnum):
    STANDARD = "standard"
    MIN_MAX = "min_max"
    PER_IMAGE = "per_image"


@dataclass(frozen=True)
class Normalisation:
    """The input transform `(pixel / 65535 - offset) / scale`.

    The `repr` is part of the key of the features that workers cache.
    """

    offset: float
    scale: float
    per_image: bool = False  # First standardise each image by its own median and quartiles.


@dataclass(frozen=True)
class ModelSpec:
    """The parameters that prediction requires in addition to the weights."""

    architecture: str  # The name of the trainer that builds the network.
    normalisation: Normalisation
    pipeline_version: int
    input_size: int
    harmonised: bool = True  # False if the training images were only resized.
    target: PredictionTarget = field(default_factory=PredictionTarget)
    threshold: float = 0.5  # The minimum probability of the positive classes in a positive image.


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one hospital's training in one round."""

    epochs: int
    learning_rate: float
    batch_size: int
    augment: bool = False
    class_weights: tuple[float, ...] | None = None
    proximal_mu: float = 0


def compute_class_weights(
    image_count_by_label: Mapping[int, int], target: PredictionTarget
) -> tuple[float, ...]:
    """Return a loss weight per output of `target`, inverse to `image_count_by_label`.

    All outputs with images then have equal total weight.
    """
    counts = [
        sum(image_count_by_label.get(label, 0) for label in group) for group in target.label_groups
    ]
    nonzero_counts = [count for count in counts if count]
    mean_count = sum(nonzero_counts) / len(nonzero_counts)
    return tuple(mean_count / count if count else 0.0 for count in counts)


def compute_cosine_learning_rate(initial_rate: float, round_number: int, round_count: int) -> float:
    """Return the rate for `round_number`: from `initial_rate` towards 0 after `round_count`."""
    return initial_rate * (1 + math.cos(math.pi * (round_number - 1) / round_count)) / 2


def compute_job_seed(run_seed: int, round_number: int, hospital_name: str) -> int:
    """Return a signed 64-bit seed from `run_seed`, `round_number` and `hospital_name`.

    The seed is identical in every process.
    """
    digest = hashlib.sha256(json.dumps([run_seed, round_number, hospital_name]).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
