import numpy as np
import pytest

from training.data.datasets import InMemoryDataset
from training.normalisation import aggregate_pixel_statistics, compute_pixel_statistics


def compute_statistics(pixels):
    return compute_pixel_statistics(InMemoryDataset(pixels.astype(np.uint16), [1] * len(pixels)))


def test_aggregated_statistics_equal_those_of_the_pooled_breast_pixels():
    rng = np.random.default_rng(0)
    hospitals = [rng.integers(1, 9000, (70, 8, 8)), rng.integers(30000, 65536, (5, 8, 8))]
    pooled = np.concatenate(hospitals)[:, :, :5] / 65535
    for pixels in hospitals:
        pixels[:, :, 5:] = 0

    statistics = [compute_statistics(pixels) for pixels in hospitals]
    normalisation = aggregate_pixel_statistics(statistics)
    assert (normalisation.offset, normalisation.scale) == pytest.approx(
        (pooled.mean(), pooled.std())
    )
    assert (statistics[0].minimum, statistics[1].maximum) == (pooled.min(), pooled.max())
    assert aggregate_pixel_statistics(statistics[::-1]) == normalisation


def test_scale_of_constant_images_is_positive():
    assert aggregate_pixel_statistics([compute_statistics(np.full((2, 4, 4), 777))]).scale > 0


def test_images_without_breast_pixels_raise_a_descriptive_error():
    with pytest.raises(ValueError, match="no breast pixels"):
        aggregate_pixel_statistics([compute_statistics(np.zeros((2, 4, 4)))])
