"""Noise generators and drawing primitives for phantoms."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Intensities = NDArray[np.float32]  # Display intensity: 0 is air and 1 is white.
Points = NDArray[np.float64]  # The last axis is (x, y), in pixels.
Shape = tuple[int, ...]

SUBPIXEL_BITS = 4


def generate_fractal_noise(
    shape: Shape, rng: Generator, *, coarsest: int, finest: int
) -> Intensities:
    """Return noise of about unit variance, with octaves from `coarsest` to `finest` pixels."""
    cell_size = coarsest
    field = np.zeros((2, 2), np.float32)
    amplitude = 0.8
    while cell_size >= finest:
        grid = (shape[0] // cell_size + 2, shape[1] // cell_size + 2)
        field = _upsample_field(field, grid) + amplitude * rng.standard_normal(grid, np.float32)
        cell_size //= 2
        amplitude *= 0.75
    return _upsample_field(field, shape)


def generate_uniform_noise(shape: Shape, rng: Generator) -> Intensities:
    """Return independent uniform noise from -0.5 to 0.5 for each pixel."""
    return rng.random(shape, np.float32) - np.float32(0.5)


def generate_random_walks(
    starts: Points,
    headings: NDArray[np.float64],
    rng: Generator,
    *,
    step_length: float,
    step_count: int,
) -> Points:
    """Return a smooth random walk from each of `starts`, with shape `[paths, step_count, 2]`.

    `headings` are the initial directions, in radians.
    """
    path_count = len(starts)
    heading_changes = rng.normal(0, 0.08, (path_count, 1)) + rng.normal(
        0, 0.24, (path_count, step_count)
    )
    strides = step_length * rng.uniform(0.5, 1.5, (path_count, 1, 1))
    displacements = strides * to_unit_vectors(headings[:, None] + heading_changes.cumsum(axis=1))
    return np.asarray(starts[:, None] + displacements.cumsum(axis=1))


def to_unit_vectors(angles: NDArray[np.float64]) -> Points:
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def smooth_curve(control_points: Points) -> Points:
    """Smooth the polyline `control_points` by Chaikin's corner cutting, keeping its endpoints."""
    for _ in range(4):
        segment_starts, segment_ends = control_points[:-1], control_points[1:]
        cuts = np.stack(
            [
                0.75 * segment_starts + 0.25 * segment_ends,
                0.25 * segment_starts + 0.75 * segment_ends,
            ],
            axis=1,
        )
        control_points = np.vstack([control_points[:1], cuts.reshape(-1, 2), control_points[-1:]])
    return control_points


def fill_polygons(shape: Shape, polygons: Iterable[Points]) -> NDArray[np.uint8]:
    """Return an image that is 255 inside `polygons` and 0 elsewhere."""
    canvas = np.zeros(shape, np.uint8)
    for polygon in polygons:
        cv2.fillPoly(canvas, [_to_fixed_point(polygon)], 255, shift=SUBPIXEL_BITS)
    return canvas


def draw_polylines(shape: Shape, paths: Points, *, width: int = 1) -> NDArray[np.uint8]:
    """Return an image that is 255 along `paths` and 0 elsewhere."""
    canvas = np.zeros(shape, np.uint8)
    cv2.polylines(
        canvas, list(_to_fixed_point(paths)), False, 255, width, cv2.LINE_AA, SUBPIXEL_BITS
    )
    return canvas


def blur_drawing(drawing: NDArray[np.uint8], sigma: float) -> Intensities:
    """Return `drawing` scaled to the range 0 to 1 and Gaussian-blurred by `sigma`."""
    return np.asarray(cv2.GaussianBlur(drawing * np.float32(1 / 255), (0, 0), sigma), np.float32)


def _upsample_field(field: Intensities, shape: Shape) -> Intensities:
    return np.asarray(cv2.resize(field, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def _to_fixed_point(points: Points) -> NDArray[np.int32]:
    return np.asarray(np.rint(points * 2**SUBPIXEL_BITS), np.int32)
