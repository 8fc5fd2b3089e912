"""Fit ellipses to edge points by random sample consensus (RANSAC).

A conic is the five coefficients of `a (x² - y²) + b xy + c x + d y + e + y² = 0`. Every ellipse
has this form, the left side is negative inside the ellipse, and the fit is a linear problem.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import Mask

Float64Array = NDArray[np.float64]

_TRIAL_COUNT = 240
_PIXELS_PER_UNIT = 100  # Scaling the coordinates keeps the equations well conditioned.
_INLIER_DISTANCE = 1.5 / _PIXELS_PER_UNIT
_REFINEMENT_CANDIDATE_COUNTS = (12, 6)  # The conics retained in each refinement iteration.
_MAX_ELLIPSE_COUNT = 3
_BOUNDARY_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)


@dataclass(frozen=True, eq=False)
class Ellipse:
    boundary: Float64Array  # Points on the ellipse, as (x, y).
    normals: Float64Array  # The outward unit normal at each point.

    @classmethod
    def from_conic(cls, conic: Float64Array) -> Self:
        [centre], [radii], [axes] = _compute_ellipse_parameters(conic[None])
        circle = np.stack([np.cos(_BOUNDARY_ANGLES), np.sin(_BOUNDARY_ANGLES)], axis=1)
        normals = (circle / radii) @ axes.T
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return cls(_PIXELS_PER_UNIT * (centre + (circle * radii) @ axes.T), normals)


def fit_ellipses(
    points: Float64Array,
    negative_gradients: Float64Array,
    component_ids: NDArray[np.int32],
    min_radius: float,
) -> list[Ellipse]:
    """Return up to three ellipses that are bright inside and whose radii exceed `min_radius`.

    For each of the edge `points`, `negative_gradients` points from bright to dark, and
    `component_ids` identifies its connected edge.
    """
    magnitudes = np.linalg.norm(negative_gradients, axis=1)
    edges = _EdgePoints(points / _PIXELS_PER_UNIT, negative_gradients / magnitudes[:, None])
    equations = edges.build_equations()
    scatter_matrices = equations.transpose(0, 2, 1) @ equations
    sample_indices = _sample_point_indices(component_ids, magnitudes)
    conics = _solve_conics(scatter_matrices[sample_indices].sum(axis=1))

    for candidate_count in _REFINEMENT_CANDIDATE_COUNTS:
        conics = _filter_by_radii(conics, min_radius)
        votes = edges.find_inliers(conics) * magnitudes
        best_indices = _select_by_votes(votes, candidate_count)
        conics = _solve_conics(np.tensordot(votes[best_indices], scatter_matrices, 1))

    conics = _filter_by_radii(conics, min_radius)
    votes = edges.find_inliers(conics) * magnitudes
    best_indices = _select_by_votes(votes, _MAX_ELLIPSE_COUNT)
    return [Ellipse.from_conic(conic) for conic in conics[best_indices]]


@dataclass(frozen=True, eq=False)
class _EdgePoints:
    points: Float64Array
    normals: Float64Array

    def compute_terms(self) -> Float64Array:
        """Return the six conic terms and their x and y derivatives, with shape `[3, 6, points]`."""
        x, y = self.points.T
        zeros, ones = np.zeros_like(x), np.ones_like(x)
        return np.array(
            [
                [x * x - y * y, x * y, x, y, ones, y * y],
                [2 * x, y, ones, zeros, zeros, zeros],
                [-2 * y, x, zeros, ones, zeros, 2 * y],
            ]
        )

    def build_equations(self) -> Float64Array:
        """Return two equations per point: for its position and, with less weight, its tangent."""
        value, dx, dy = self.compute_terms()
        tangent = dx * self.normals[:, 1] - dy * self.normals[:, 0]
        return np.stack([value.T, 0.03 * tangent.T], axis=1)

    def find_inliers(self, conics: Float64Array) -> Mask:
        """Return whether each point is on each of `conics`, with its normal pointing outwards."""
        value, dx, dy = np.column_stack([conics, np.ones(len(conics))]) @ self.compute_terms()
        gradient_norm = np.sqrt(dx * dx + dy * dy)
        normal_derivative = dx * self.normals[:, 0] + dy * self.normals[:, 1]
        is_on_conic = np.abs(value) < _INLIER_DISTANCE * gradient_norm
        return np.asarray(is_on_conic & (normal_derivative > 0.9 * gradient_norm))


def _sample_point_indices(
    component_ids: NDArray[np.int32], magnitudes: Float64Array
) -> NDArray[np.intp]:
    """Return four point indices per trial, from one or two of `component_ids`.

    Every second trial may use two components, because overlying tissue fragments an edge.
    """
    rng = np.random.default_rng(0)  # A fixed seed makes the result for an image deterministic.
    order = np.argsort(component_ids, kind="stable")
    _, starts, counts = np.unique(component_ids[order], return_index=True, return_counts=True)
    weights = np.add.reduceat(magnitudes[order], starts) ** 2
    components = rng.choice(len(starts), (_TRIAL_COUNT, 2), p=weights / weights.sum())
    components[::2, 1] = components[::2, 0]
    components = components.repeat(2, axis=1)
    return np.asarray(order[starts[components] + rng.integers(counts[components])])


def _filter_by_radii(conics: Float64Array, min_radius: float) -> Float64Array:
    """Return the `conics` with a minor radius above `min_radius` and an aspect ratio below 5."""
    radii = _compute_ellipse_parameters(conics)[1] * _PIXELS_PER_UNIT
    major_radii, minor_radii = radii[:, 0], radii[:, 1]
    return conics[(minor_radii > min_radius) & (major_radii < 5 * minor_radii)]


def _select_by_votes(votes: Float64Array, count: int) -> list[int]:
    """Greedily select the indices of up to `count` rows of `votes` (`[conics, points]`).

    A point's weight decreases with each selection, so one strong edge cannot dominate them all.
    """
    weights = np.ones(votes.shape[1])
    selected_indices = []
    for _ in range(min(count, len(votes))):
        best_index = int((votes @ weights).argmax())
        selected_indices.append(best_index)
        weights[votes[best_index] > 0] *= 0.25
    return selected_indices


def _solve_conics(scatter_matrices: Float64Array) -> Float64Array:
    """Return the least-squares conic of each of `scatter_matrices`.

    A ridge term regularises degenerate samples.
    """
    coefficients = scatter_matrices[:, :5, :5] + 1e-9 * np.eye(5)
    return np.asarray(np.linalg.solve(coefficients, -scatter_matrices[:, :5, 5:])[..., 0])


def _compute_ellipse_parameters(
    conics: Float64Array,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the centres, radii (major first) and axes of `conics`. A non-ellipse has radii 0."""
    a, b, c, d, e = conics.T
    eigenvalues, axes = np.linalg.eigh(np.array([[a, b / 2], [b / 2, 1 - a]]).transpose(2, 0, 1))
    is_ellipse = eigenvalues[:, :1] > 1e-3
    eigenvalues = np.where(is_ellipse, eigenvalues, 1)
    centres = np.column_stack([b * d - 2 * (1 - a) * c, b * c - 2 * a * d])
    centres /= 4 * eigenvalues.prod(axis=1, keepdims=True)
    centre_values = e + (c * centres[:, 0] + d * centres[:, 1]) / 2
    radii = np.sqrt((-centre_values).clip(0)[:, None] / eigenvalues)
    return centres, np.where(is_ellipse, radii, 0), axes
