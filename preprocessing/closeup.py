"""Render one image for review: reoriented, with its mask contour and bounding boxes."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from preprocessing.arrays import WHITE, BoundingBox, Mask, UInt16Image
from preprocessing.io.reader import ignore_file_warnings, open_source
from preprocessing.io.rendering import render_image
from preprocessing.pipeline import harmonise_image
from preprocessing.reasons import Reason
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings
from preprocessing.transforms import cropping, imaging

CLEANED_SIZE = 512
MAX_ORIGINAL_SIDE = 4096


@dataclass(frozen=True)
class Closeup:
    """An image for review, with the chest wall on the left, and its overlays.

    Coordinates are fractions of the size of `image`.
    """

    result: PipelineResult
    image: UInt16Image
    outline: list[tuple[float, float]]
    bounding_boxes: list[tuple[Reason, BoundingBox]]


def render_closeup(path: Path, *, original: bool) -> Closeup | None:
    """Return the close-up of the file at `path`, or None if the file is unreadable.

    The image is the whole unmasked frame if `original` is true, else the preprocessed image.
    """
    try:
        with ignore_file_warnings():
            source = open_source(path)
            pixels = source.decode_pixels() if source.decode_pixels else None
    except Exception:  # `process` has already reported the cause.
        return None
    if pixels is None:
        return None
    result = harmonise_image(source, pixels, Settings(size=CLEANED_SIZE))
    mask, image, orientation = result.mask, result.image, result.orientation
    if mask is None or image is None:
        return None

    def transform_mask(region: Mask) -> Mask:
        if original:
            return orientation.reorient_image(region)
        pixel_shape = source.header.pixel_shape
        region_image = region * np.uint16(WHITE)
        return (
            cropping.crop_and_resize(region_image, mask, orientation, pixel_shape, CLEANED_SIZE) > 0
        )

    if original:
        image = orientation.reorient_image(
            render_image(pixels, inverted=result.inverted, max_side=MAX_ORIGINAL_SIDE)
        )
    bounding_boxes = []
    for finding in result.findings:
        if finding.box:
            region = transform_mask(_rasterise_box(finding.box, mask.shape))
            if region.any():
                bounding_boxes.append((finding.reason, imaging.get_bounding_box(region)))
    return Closeup(result, image, _trace_contour(transform_mask(mask)), bounding_boxes)


def _rasterise_box(box: BoundingBox, shape: tuple[int, ...]) -> Mask:
    height, width = shape
    left, top, right, bottom = np.rint(np.multiply(box, (width, height, width, height))).astype(int)
    region = np.zeros(shape, bool)
    region[top:bottom, left:right] = True
    return region


def _trace_contour(mask: Mask) -> list[tuple[float, float]]:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return []
    points = cv2.approxPolyDP(max(contours, key=len), 1, closed=True)[:, 0]
    return [(x, y) for x, y in ((points + 0.5) / mask.shape[::-1]).round(4).tolist()]
