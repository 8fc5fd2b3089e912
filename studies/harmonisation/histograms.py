"""Distances between hospitals' intensity histograms, and the effect of normalisation on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from federation.formats.histograms import HistogramsRecord
from federation.hospitals.models import Hospital
from federation.protocol import HISTOGRAM_BIN_COUNT
from training.config import NormalisationMethod
from training.normalisation import PixelStatistics, aggregate_pixel_statistics

BIN_CENTRES = (np.arange(HISTOGRAM_BIN_COUNT) + 0.5) / HISTOGRAM_BIN_COUNT


def compute_histogram_distance(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the total variation distance between the histograms `first` and `second`.

    The distance is the fraction of pixels that must change bin to make the histograms equal.
    """
    return float(np.abs(np.subtract(first, second)).sum() / 2)


def compute_pairwise_distances(histograms: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """Return the matrix of total variation distances between every pair of `histograms`."""
    stacked = np.reshape(histograms, (-1, HISTOGRAM_BIN_COUNT))
    return np.asarray(np.abs(stacked[:, None] - stacked).sum(axis=2) / 2)


def compute_quantile(histogram: Sequence[float], probability: float) -> float:
    """Return the intensity, from 0 to 1, at the cumulative `probability` of `histogram`."""
    return float(
        np.interp(
            probability, np.cumsum([0, *histogram]), np.linspace(0, 1, HISTOGRAM_BIN_COUNT + 1)
        )
    )


@dataclass(frozen=True)
class HistogramChart:
    """One histogram for each hospital, over shared bins."""

    bin_centres: list[float]
    histogram_by_hospital: dict[Hospital, list[float]]

    @property
    def max_distance(self) -> float:
        distances = compute_pairwise_distances(list(self.histogram_by_hospital.values()))
        return float(distances.max(initial=0))


def build_raw_histogram_chart(
    hospital_histograms: dict[Hospital, HistogramsRecord],
) -> HistogramChart:
    return _build_chart(
        {hospital: histograms.raw for hospital, histograms in hospital_histograms.items()}
    )


def build_preprocessed_histogram_chart(
    hospital_histograms: dict[Hospital, HistogramsRecord],
) -> HistogramChart:
    return _build_chart(
        {hospital: histograms.preprocessed for hospital, histograms in hospital_histograms.items()}
    )


def build_normalised_histogram_chart(
    hospital_histograms: dict[Hospital, HistogramsRecord], method: NormalisationMethod
) -> HistogramChart:
    """Return the histograms of the model's input under the normalisation `method`.

    The result is approximate: `hospital_histograms` cover whole hospitals, whereas a run computes
    its normalisation from the training splits.
    """
    pixel_statistics = [
        _estimate_pixel_statistics(histograms) for histograms in hospital_histograms.values()
    ]
    normalisation = aggregate_pixel_statistics(pixel_statistics, method)
    histogram_by_hospital = {
        hospital: histograms.standardised if normalisation.per_image else histograms.preprocessed
        for hospital, histograms in hospital_histograms.items()
    }
    bin_centres = (BIN_CENTRES - normalisation.offset) / normalisation.scale
    return _build_chart(histogram_by_hospital, bin_centres)


def _build_chart(
    histogram_by_hospital: dict[Hospital, list[float]],
    bin_centres: NDArray[np.floating] = BIN_CENTRES,
) -> HistogramChart:
    return HistogramChart(bin_centres.round(3).tolist(), histogram_by_hospital)


def _estimate_pixel_statistics(histograms: HistogramsRecord) -> PixelStatistics:
    image_count = max(histograms.image_count, 1)
    histogram = np.array(histograms.preprocessed)
    value_sum = image_count * float(histogram @ BIN_CENTRES)
    square_sum = image_count * float(histogram @ BIN_CENTRES**2)
    occupied_bins = np.flatnonzero(histogram)
    min_value = occupied_bins.min(initial=HISTOGRAM_BIN_COUNT) / HISTOGRAM_BIN_COUNT
    max_value = (occupied_bins.max(initial=0) + 1) / HISTOGRAM_BIN_COUNT
    return PixelStatistics(image_count, value_sum, square_sum, min_value, max_value)
