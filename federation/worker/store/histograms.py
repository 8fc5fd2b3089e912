"""Intensity histograms of single images, and their aggregate with equal weight for each image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from federation.protocol import HISTOGRAM_BIN_COUNT, IntensityHistograms
from federation.worker.store.database import PreprocessingMetadata
from preprocessing.arrays import WHITE
from preprocessing.result import PipelineResult
from training.data.transforms import standardise_images, to_tensor

# Each histogram is scaled to this total. Integer counts keep the store small.
_HISTOGRAM_TOTAL = 10_000

# The keys of `PreprocessingMetadata.histograms` in store.sqlite3.
_RAW_KEY = "stored"
_PREPROCESSED_KEY = "cleaned"
_STANDARDISED_KEY = "levelled"


def compute_image_histograms(result: PipelineResult) -> dict[str, list[int]]:
    """Return the raw, preprocessed and standardised histograms of `result`, if it has pixels."""
    if result.image is None or result.raw_sample is None:
        return {}
    sample = result.image[::2, ::2]
    # At this size torch uses one thread. Additional threads would busy-wait and slow the pipeline.
    standardised_sample = (
        standardise_images(to_tensor(sample[None]), stride=2)[0, 0].numpy() * WHITE
    )
    return {
        _RAW_KEY: _compute_histogram(result.raw_sample),
        _PREPROCESSED_KEY: _compute_histogram(sample[sample > 0]),
        _STANDARDISED_KEY: _compute_histogram(standardised_sample[sample > 0].astype(np.uint16)),
    }


def _compute_histogram(pixels: NDArray[Any]) -> list[int]:
    counts = np.bincount(
        pixels.ravel() // (2**16 // HISTOGRAM_BIN_COUNT), minlength=HISTOGRAM_BIN_COUNT
    )
    return [round(count * _HISTOGRAM_TOTAL / max(pixels.size, 1)) for count in counts.tolist()]


def aggregate_histograms(image_metadata: Sequence[PreprocessingMetadata]) -> IntensityHistograms:
    def compute_fractions(key: str) -> list[float]:
        counts = np.sum([metadata.histograms[key] for metadata in image_metadata], axis=0)
        return [round(fraction, 5) for fraction in (counts / max(int(counts.sum()), 1)).tolist()]

    return IntensityHistograms(
        image_count=len(image_metadata),
        inverted_count=sum(1 for metadata in image_metadata if metadata.inverted),
        raw=compute_fractions(_RAW_KEY),
        preprocessed=compute_fractions(_PREPROCESSED_KEY),
        standardised=compute_fractions(_STANDARDISED_KEY),
    )
