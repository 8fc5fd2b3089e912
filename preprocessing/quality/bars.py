"""Fit a straight bar, or a V of two bars, to a small region."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_ComplexPoints = NDArray[np.complex128]


@dataclass(frozen=True)
class Bar:
    length: float  # For a V, the sum of both arms.
    width: float
    residual: float = 0  # For a V, the pixels' mean distance from the arms, divided by `width`.


def fit_bar(coordinates: NDArray[np.intp], pixels_per_unit: float) -> Bar:
    """Fit a bar to `coordinates` (row, column). Lengths are divided by `pixels_per_unit`."""
    centred = coordinates - coordinates.mean(axis=0)
    covariance = centred.T @ centred / len(coordinates)
    # The variance along a side of length L is L² / 12, and each pixel adds 1 / 12.
    width, length = np.sqrt(12 * np.linalg.eigvalsh(covariance) + 1).tolist()
    is_solid = len(coordinates) > 0.72 * width * length
    # A ring shape, such as a calcified oil cyst.
    is_ring = length < 1.3 * width and length < 16 * pixels_per_unit
    if is_solid or is_ring:
        return Bar(length / pixels_per_unit, width / pixels_per_unit)
    return _fit_v_shape(centred @ np.array([1, 1j]), pixels_per_unit)


def _fit_v_shape(points: _ComplexPoints, pixels_per_unit: float) -> Bar:
    """Fit a V to `points`: the two sides of their largest triangle with the smallest residual."""
    first = points[np.abs(points).argmax()]
    second = points[np.abs(points - first).argmax()]
    third = points[(np.abs(points - first) + np.abs(points - second)).argmax()]
    sides = [(first, second), (second, third), (third, first)]
    distances = [_compute_segment_distances(points, start, end) for start, end in sides]
    # residuals[index] is the mean distance from the V that omits sides[index].
    residuals = [
        np.minimum(distances[index - 1], distances[index - 2]).mean() for index in range(3)
    ]
    omitted_index = int(np.argmin(residuals))
    arms = [side for index, side in enumerate(sides) if index != omitted_index]
    length = max(1, sum(abs(end - start) for start, end in arms))
    width = max(1, len(points) / length)
    return Bar(length / pixels_per_unit, width / pixels_per_unit, residuals[omitted_index] / width)


def _compute_segment_distances(
    points: _ComplexPoints, start: complex, end: complex
) -> NDArray[np.float64]:
    """Return the distance of each of `points` from the line segment from `start` to `end`."""
    direction = end - start
    projections = ((points - start) / (direction or 1)).real.clip(0, 1)
    return np.asarray(np.abs(points - start - projections * direction))
