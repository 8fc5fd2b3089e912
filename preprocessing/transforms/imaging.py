"""Typed wrappers of the OpenCV operations that several pipeline stages share."""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import BoundingBox, FloatArray, Mask


def resize_image[T: np.generic](image: NDArray[T], shape: tuple[int, ...]) -> NDArray[T]:
    """Resize `image` to `shape`, by area averaging to shrink and bilinearly to enlarge."""
    if image.shape == shape:
        return image
    is_downscaling = shape[0] <= image.shape[0] and shape[1] <= image.shape[1]
    interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    source = cast(NDArray[Any], image)
    return cast(NDArray[T], cv2.resize(source, (shape[1], shape[0]), interpolation=interpolation))


def downscale_image[T: np.generic](image: NDArray[T], max_side: int) -> NDArray[T]:
    scale = min(1, max_side / max(image.shape))
    return resize_image(image, tuple(max(1, round(length * scale)) for length in image.shape))


def resize_to_square(image: NDArray[Any], size: int) -> FloatArray:
    """Resize `image` to a float32 square of `size` pixels.

    Axes that shrink are area-averaged first, which preserves thin strokes.
    """
    downscaled = resize_image(
        image.astype(np.float32), tuple(min(size, length) for length in image.shape)
    )
    return resize_image(downscaled, (size, size))


def resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    return (
        mask
        if mask.shape == shape
        else resize_image(mask.view(np.uint8) * np.uint8(255), shape) > 127
    )


def dilate_mask(mask: Mask, radius: int) -> Mask:
    return _apply_morphology(mask, cv2.MORPH_DILATE, radius)


def erode_mask(mask: Mask, radius: int) -> Mask:
    return _apply_morphology(mask, cv2.MORPH_ERODE, radius)


def apply_opening(mask: Mask, radius: int) -> Mask:
    """Remove the parts of `mask` that are too thin to contain a disc of `radius`."""
    return _apply_morphology(mask, cv2.MORPH_OPEN, radius)


def _apply_morphology(mask: Mask, operation: int, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.morphologyEx(np.ascontiguousarray(mask).view(np.uint8), operation, disc) > 0


def find_components(mask: Mask, min_area: float = 1) -> list[Mask]:
    """Return the connected components of `mask` of at least `min_area` pixels, largest first."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    areas = stats[1:, cv2.CC_STAT_AREA]
    return [labels == 1 + i for i in np.argsort(-areas, kind="stable") if areas[i] >= min_area]


def select_overlapping_components(mask: Mask, reference_mask: Mask) -> Mask:
    """Return the union of the connected components of `mask` that overlap `reference_mask`."""
    label_count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    is_overlapping = np.zeros(label_count, bool)
    is_overlapping.put(labels[mask & reference_mask].astype(np.intp), True)
    return is_overlapping.take(labels.astype(np.intp))


def fill_largest_component(mask: Mask) -> Mask:
    """Return the largest connected component of `mask`, with its holes filled."""
    contours, _ = cv2.findContours(
        mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    filled = np.zeros(mask.shape, np.uint8)
    if contours:
        cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return filled > 0


def get_bounding_slices(mask: Mask) -> tuple[slice, slice]:
    """Return the row and column slices that bound `mask`, or the whole frame if `mask` is empty."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return slice(top, top + (height or mask.shape[0])), slice(left, left + (width or mask.shape[1]))


def get_bounding_box(mask: Mask) -> BoundingBox:
    (rows, columns), (height, width) = get_bounding_slices(mask), mask.shape
    return columns.start / width, rows.start / height, columns.stop / width, rows.stop / height
