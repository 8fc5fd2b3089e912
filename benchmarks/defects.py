"""Defects to inject into real mammograms, implemented independently of the phantoms' defects.

Pixel values range from 0 to 1, with dark air and the chest wall on the left.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.arrays import FloatArray, Mask
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

DefectInjector = Callable[[FloatArray, Mask, Generator], FloatArray]

# The images have no pixel spacing, so a typical detector length is assumed.
DETECTOR_LENGTH_MM = 240


def _blur_image(image: FloatArray, sigma: float) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma), np.float32)


def _add_implant(image: FloatArray, breast: Mask, rng: Generator, *, opaque: bool) -> FloatArray:
    """Add an implant to `image`: silicone (`opaque`) occludes tissue; saline adds intensity."""
    rows, columns = imaging.get_bounding_slices(breast)
    depth, height = columns.stop - columns.start, rows.stop - rows.start
    half_depth, half_height = depth * rng.uniform(0.3, 0.6), height * rng.uniform(0.16, 0.34)
    y, x = np.indices(image.shape, np.float32)
    x -= columns.start + half_depth * rng.uniform(-0.2, 0.6)
    y -= np.nonzero(breast)[0].mean() + height * rng.uniform(-0.06, 0.06)
    radius = np.hypot(x / half_depth, (y + rng.uniform(-0.2, 0.2) * x) / half_height)
    thickness = np.sqrt((1 - radius**2).clip(0, None))
    opacity = _blur_image(
        (thickness * rng.uniform(1.5, 8)).clip(0, 1), len(image) * rng.uniform(1, 5) / 1e3
    )
    opacity *= breast
    if opaque:
        implant_intensity = rng.uniform(
            max(0.8, min(float(np.median(image[breast])) + 0.2, 1)), 1.05
        )
        return image + opacity * rng.uniform(0.85, 1) * (implant_intensity - image)
    return image + opacity * rng.uniform(0.35, 0.6) * (1 - image)


def _add_clips(
    image: FloatArray, breast: Mask, rng: Generator, *, count_range: tuple[int, int]
) -> FloatArray:
    supersampling_factor = 2  # Supersampling keeps the clips' widths accurate at any angle.
    pixels_per_mm = supersampling_factor * len(image) / DETECTOR_LENGTH_MM
    depth = cv2.distanceTransform(np.pad(breast, 1).view(np.uint8), cv2.DIST_L2, 3)
    centre = supersampling_factor * rng.choice(np.argwhere(depth > 0.45 * depth.max()))[::-1]
    clip_mask = np.zeros(
        (supersampling_factor * image.shape[0], supersampling_factor * image.shape[1]), np.uint8
    )
    for _ in range(rng.integers(*count_range, endpoint=True)):
        start = centre + pixels_per_mm * rng.uniform(-14, 14, 2)
        length, width = pixels_per_mm * rng.uniform(3, 10), pixels_per_mm * rng.uniform(0.5, 1.1)
        heading = rng.uniform(0, 2 * np.pi)
        second_heading = heading + rng.uniform(0.5, 1.6)
        is_v_shaped = rng.random() < 0.3
        angles = [heading, second_heading] if is_v_shaped else [heading]
        for angle in angles:
            direction = np.array([np.cos(angle), np.sin(angle)])
            normal_offset = direction[::-1] * (width / 2, -width / 2)
            end = start + length * direction
            corners = np.array(
                [
                    start - normal_offset,
                    start + normal_offset,
                    end + normal_offset,
                    end - normal_offset,
                ]
            )
            cv2.fillConvexPoly(clip_mask, np.rint(corners).astype(np.int32), (255,))
    opacity = _blur_image(
        imaging.resize_image(clip_mask, image.shape) / np.float32(255), rng.uniform(0.3, 0.7)
    )
    return image + opacity * breast * rng.uniform(0.7, 1) * (1 - image)


def _generate_blank_image(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    level, noise = rng.choice([0, 1, rng.random()]), rng.choice([0, 0.01, 0.05, 0.3])
    return rng.normal(level, noise, image.shape).astype(np.float32)


def _sample_retained_region(breast: Mask, rng: Generator) -> tuple[slice, slice]:
    """Return the region that remains after removing 25-50% of `breast` (front, top or bottom)."""
    rows, columns = np.nonzero(breast)
    removed_fraction = rng.uniform(0.25, 0.5)
    return [
        np.s_[:, : int(np.quantile(columns, 1 - removed_fraction))],
        np.s_[int(np.quantile(rows, removed_fraction)) :, :],
        np.s_[: int(np.quantile(rows, 1 - removed_fraction)), :],
    ][rng.integers(3)]


def _crop_breast(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    cropped = image[_sample_retained_region(breast, rng)]
    return imaging.resize_image(cropped, image.shape) if rng.random() < 0.5 else cropped


def _blank_image_end(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    region = _sample_retained_region(breast, rng)
    blanked = np.full_like(image, rng.choice([0, 0, 1, rng.random()]))
    blanked[region] = image[region]
    return blanked


def _add_blank_band(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    axis = rng.integers(2)
    start = rng.uniform(0.2, 0.6)
    first, last = np.quantile(np.nonzero(breast)[axis], [start, start + rng.uniform(0.1, 0.3)])
    banded = image.copy()
    np.moveaxis(banded, axis, 0)[int(first) : int(last)] = rng.choice([0, 0, 1, rng.random()])
    return banded


def _overexpose_image(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    return image / np.float32(np.quantile(image[breast], rng.uniform(0.1, 0.7)))


def _underexpose_image(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    if rng.random() < 0.3:
        return image * np.float32(rng.uniform(0.03, 0.12))
    return image - np.float32(np.quantile(image[breast], rng.uniform(0.4, 0.85)))


def _generate_non_breast_image(image: FloatArray, breast: Mask, rng: Generator) -> FloatArray:
    y, x = np.indices(image.shape, np.float32) / np.float32(len(image))
    angle, cell_count = rng.uniform(0, 2 * np.pi), rng.integers(3, 16)
    ramp = x * np.cos(angle) + y * np.sin(angle)
    radius = np.hypot(x - x.mean(), y - y.mean())
    smooth_noise = cv2.resize(
        rng.random((cell_count, cell_count)), image.shape[::-1], None, 0, 0, cv2.INTER_CUBIC
    )
    page = np.full(image.shape, 255, np.uint8)
    for line in range(60, len(page) - 40, 12 + 2 * cell_count):
        cv2.putText(page, "Findings: no change since 2019", (30, line), 0, len(page) / 800, (0,), 2)
    patterns = [
        (ramp - ramp.min()) / np.ptp(ramp),
        (x * cell_count // 1 + y * cell_count // 1) % 2,
        x * cell_count // 1 / cell_count,
        0.5 + 0.5 * np.cos(radius * cell_count * 6),
        (radius < rng.uniform(0.2, 0.36)) * (0.3 + 0.5 * smooth_noise),  # A slice of CT or MR.
        smooth_noise,
        page / 255,
    ]
    noise = rng.normal(0, rng.choice([0, 0.02]), image.shape)
    return np.asarray(patterns[rng.integers(len(patterns))] + noise, np.float32)


DEFECTS: dict[str, tuple[Reason, DefectInjector]] = {
    "Silicone implant": (Reason.SUSPECTED_IMPLANT, partial(_add_implant, opaque=True)),
    "Saline implant": (Reason.SUSPECTED_IMPLANT, partial(_add_implant, opaque=False)),
    "One clip": (Reason.SUSPECTED_CLIPS, partial(_add_clips, count_range=(1, 1))),
    "Two to six clips": (Reason.SUSPECTED_CLIPS, partial(_add_clips, count_range=(2, 6))),
    "Blank or noise": (Reason.BAD_SCAN, _generate_blank_image),
    "Cut off by the frame": (Reason.BAD_SCAN, _crop_breast),
    "One end blanked": (Reason.BAD_SCAN, _blank_image_end),
    "Blank band": (Reason.BAD_SCAN, _add_blank_band),
    "Overexposed": (Reason.BAD_SCAN, _overexpose_image),
    "Underexposed": (Reason.BAD_SCAN, _underexpose_image),
    "No breast": (Reason.BAD_SCAN, _generate_non_breast_image),
}
