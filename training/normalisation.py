"""Federated normalisation: hospitals compute sums, and the hub derives one scale from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from training.config import Normalisation, NormalisationMethod
from training.data.datasets import MAX_PIXEL_VALUE, Dataset

BATCH_SIZE = 32
MIN_SCALE = 1e-3  # Keeps inputs finite when every breast pixel has the same value.
PER_IMAGE = Normalisation(offset=0.5, scale=0.2, per_image=True)
IMAGENET = Normalisation(offset=0.449, scale=0.226)  # The scale that pretrained weights expect.


@dataclass(frozen=True)
class PixelStatistics:
    """Statistics of breast (non-zero) pixels, on a scale of 0 to 1. All 0 if there are none."""

    pixel_count: int
    total: float
    sum_of_squares: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class FeatureStatistics:
    """Sums over one hospital's images, for each feature of a pretrained backbone."""

    image_count: int
    totals: list[float]
    sums_of_squares: list[float]


def compute_pixel_statistics(images: Dataset) -> PixelStatistics:
    """Return the statistics of `images`. The sums are integers, so image order has no effect."""
    pixel_count = total = sum_of_squares = maximum = 0
    minimum = MAX_PIXEL_VALUE
    for indices in batched(range(len(images)), BATCH_SIZE):
        pixels = images.load_batch(indices)
        breast_pixels = pixels[pixels > 0].astype(np.int64)
        pixel_count += breast_pixels.size
        total += int(breast_pixels.sum())
        sum_of_squares += int(breast_pixels @ breast_pixels)
        minimum = int(breast_pixels.min(initial=minimum))
        maximum = int(breast_pixels.max(initial=maximum))
    return PixelStatistics(
        pixel_count=pixel_count,
        total=total / MAX_PIXEL_VALUE,
        sum_of_squares=sum_of_squares / MAX_PIXEL_VALUE**2,
        minimum=minimum / MAX_PIXEL_VALUE if pixel_count else 0.0,
        maximum=maximum / MAX_PIXEL_VALUE,
    )


def aggregate_pixel_statistics(
    statistics: Sequence[PixelStatistics],
    method: NormalisationMethod = NormalisationMethod.STANDARD,
) -> Normalisation:
    """Return the normalisation for `method` from the pooled `statistics` of all hospitals."""
    pixel_count = sum(hospital.pixel_count for hospital in statistics)
    if pixel_count == 0:
        raise ValueError(
            "The training images contain no breast pixels. Check their previews, then freeze a "
            "dataset that has training images."
        )
    if method == NormalisationMethod.PER_IMAGE:
        return PER_IMAGE
    if method == NormalisationMethod.MIN_MAX:
        minimum = min(hospital.minimum for hospital in statistics if hospital.pixel_count)
        maximum = max(hospital.maximum for hospital in statistics)
        return Normalisation(offset=minimum, scale=max(maximum - minimum, MIN_SCALE))
    mean = math.fsum(hospital.total for hospital in statistics) / pixel_count
    mean_square = math.fsum(hospital.sum_of_squares for hospital in statistics) / pixel_count
    return Normalisation(offset=mean, scale=math.sqrt(max(mean_square - mean**2, MIN_SCALE**2)))


def compute_feature_statistics(features: Dataset) -> FeatureStatistics:
    sums: NDArray[np.float64] = np.zeros(())
    for indices in batched(range(len(features)), BATCH_SIZE):
        rows = features.load_batch(indices).astype(np.float64)
        sums = sums + np.stack([rows.sum(axis=0), (rows**2).sum(axis=0)])
    return FeatureStatistics(len(features), *sums.tolist())


def aggregate_feature_statistics(
    statistics: Sequence[FeatureStatistics],
) -> dict[str, NDArray[np.float32]]:
    """Return the feature mean and standard deviation of `statistics`, under head tensor names.

    A margin is added to the deviation so that an almost constant feature is not amplified.
    """
    image_count = sum(hospital.image_count for hospital in statistics)
    mean = np.sum([hospital.totals for hospital in statistics], axis=0) / image_count
    mean_square = (
        np.sum([hospital.sums_of_squares for hospital in statistics], axis=0) / image_count
    )
    feature_std = np.sqrt((mean_square - mean**2).clip(0))
    scale = feature_std + max(0.05 * float(feature_std.mean()), MIN_SCALE)
    return {"head.centre": mean.astype(np.float32), "head.spread": scale.astype(np.float32)}
