"""Detect surgical clips: short, thin, straight or V-shaped bars, much brighter than the tissue.

Round calcifications are too short, and calcified vessels are too faint, long or curved. Raster
files have no pixel spacing, so the length unit is 1/1000 of the longer image side: about 0.25 mm.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from preprocessing.arrays import Mask
from preprocessing.issues import QualityIssue
from preprocessing.quality.bars import Bar, fit_bar
from preprocessing.quality.scan import Scan, UInt8Image
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

_MAX_CLIP_WIDTH = 13
_MAX_CLIP_LENGTH = 100
_MIN_CONTRAST = 30  # In grey levels above the tissue.
_MAX_BLOB_COUNT = 12  # Only the brightest blobs are measured, which bounds the time on noise.
_SKIN_MARGIN = 6  # In thumbnail pixels. Skin folds and nipples form bright lines in this margin.


@dataclass(frozen=True)
class _Blob:
    """A small bright region, segmented at half its peak contrast. Intensities are 8-bit."""

    corners: tuple[int, int, int, int]  # Left, top, right and bottom, in image pixels.
    bar: Bar
    intensity: float
    contrast: float  # Relative to the local background.
    neighbour_contrast: float  # Relative to the brightest adjacent tissue.
    clutter: float  # The contrast of other structures nearby.
    # The area at a third of `contrast`, divided by the blob's area. High for vessels and folds.
    area_ratio: float

    @property
    def is_clip(self) -> bool:
        left, top, right, bottom = self.corners
        if min(right - left, bottom - top) == 1:
            return False  # A scanner's line artefact.
        length, width, residual = self.bar.length, self.bar.width, self.bar.residual
        if not max(11, 2.35 * width) < length < _MAX_CLIP_LENGTH:
            return False
        if self.neighbour_contrast < 22 or self.area_ratio > 2.5:
            return False
        # The contrast as a fraction of the range from the background to white. The shape
        # thresholds are less strict for a more opaque blob.
        opacity = self.neighbour_contrast / (255 - self.intensity + self.contrast)
        contrast_to_clutter = self.contrast / max(self.clutter, 1)
        if opacity > 0.7 and contrast_to_clutter > 3.5:
            return width < _MAX_CLIP_WIDTH and residual < 0.9  # Clips may overlap.
        return opacity > 0.33 and contrast_to_clutter > 2 and width < 7 and residual < 0.42


def detect_clips(scan: Scan) -> QualityIssue | None:
    corners = np.array([blob.corners for blob in _find_blobs(scan) if blob.is_clip])
    if len(corners) == 0:
        return None
    image_size = scan.image.shape[::-1]
    margin = max(image_size) / 100
    left, top = ((corners[:, :2].min(axis=0) - margin) / image_size).clip(0, 1).tolist()
    right, bottom = ((corners[:, 2:].max(axis=0) + margin) / image_size).clip(0, 1).tolist()
    detail = (
        "A thin, bright bar may be a surgical clip or a marker."
        if len(corners) == 1
        else "Several thin, bright bars may be surgical clips or markers."
    )
    return QualityIssue(Reason.SUSPECTED_CLIPS, detail, (left, top, right, bottom))


def _find_blobs(scan: Scan) -> Iterator[_Blob]:
    pixels_per_unit = max(scan.image.shape) / 1000
    kernel_size = 2 * round(max(_MAX_CLIP_WIDTH * pixels_per_unit, 8) / 2) + 1
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    top_hat = np.asarray(cv2.morphologyEx(scan.image, cv2.MORPH_TOPHAT, kernel), np.uint8)
    thumbnail_interior = scan.orientation.restore_image(scan.compute_interior_mask(_SKIN_MARGIN))
    interior = imaging.resize_mask(thumbnail_interior, top_hat.shape)
    for x, y in _find_peaks(top_hat, interior, pixels_per_unit):
        window, blob_mask = _segment_blob(top_hat, x, y, pixels_per_unit)
        if interior[window][blob_mask].mean() > 0.6 and not imaging.dilate_mask(blob_mask, 2).all():
            yield _measure_blob(
                scan.image[window], top_hat[window], blob_mask, window, pixels_per_unit
            )


def _find_peaks(
    top_hat: UInt8Image, interior: Mask, pixels_per_unit: float
) -> list[tuple[int, int]]:
    """Return the (x, y) maxima of the brightest regions of `top_hat` within `interior`."""
    bright_mask = ((top_hat > _MIN_CONTRAST) & interior).view(np.uint8)
    contours, _ = cv2.findContours(bright_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    peaks = []
    for contour in contours:
        if len(contour) > 18 * pixels_per_unit:
            left, top, width, height = cv2.boundingRect(contour)
            window = np.s_[top : top + height, left : left + width]
            _, peak_value, _, (x, y) = cv2.minMaxLoc(top_hat[window], bright_mask[window])
            peaks.append((peak_value, left + x, top + y))
    return [(x, y) for _, x, y in sorted(peaks, reverse=True)[:_MAX_BLOB_COUNT]]


def _segment_blob(
    top_hat: UInt8Image, x: int, y: int, pixels_per_unit: float
) -> tuple[tuple[slice, slice], Mask]:
    """Return a window around the blob that peaks at (`x`, `y`), and its mask in that window."""
    radius = round(_MAX_CLIP_LENGTH * pixels_per_unit) + 1
    margin = round(14 * pixels_per_unit) + 2
    left, top = max(0, x - radius), max(0, y - radius)
    regions = (top_hat[top : y + radius, left : x + radius] > top_hat[y, x] // 2).astype(np.uint8)
    # The flood fill sets the region that contains the peak to 2.
    dx, dy, width, height = cv2.floodFill(regions, None, (x - left, y - top), (2,), flags=8)[3]
    first_row, first_column = max(0, dy - margin), max(0, dx - margin)
    blob_mask = regions[first_row : dy + height + margin, first_column : dx + width + margin] == 2
    top, left = top + first_row, left + first_column
    window = slice(top, top + blob_mask.shape[0]), slice(left, left + blob_mask.shape[1])
    return window, blob_mask


def _measure_blob(
    image: UInt8Image,
    top_hat: UInt8Image,
    blob_mask: Mask,
    window: tuple[slice, slice],
    pixels_per_unit: float,
) -> _Blob:
    """Measure `blob_mask`. `image` and `top_hat` are already cropped to `window`."""
    outside_mask = ~imaging.dilate_mask(blob_mask, 2)
    ring_mask = outside_mask & imaging.dilate_mask(blob_mask, 5)
    ring_intensities = np.sort(image[ring_mask])
    # Including the background excludes a spicule, which is no brighter than its mass.
    max_background = (image - top_hat)[ring_mask].max()
    neighbour_intensity = max(ring_intensities[int(0.85 * len(ring_intensities))], max_background)
    outside_contrasts = np.sort(top_hat[outside_mask])
    left, top, width, height = cv2.boundingRect(blob_mask.view(np.uint8))
    left, top = left + window[1].start, top + window[0].start
    intensity, contrast = float(image[blob_mask].mean()), float(top_hat[blob_mask].mean())
    extended_mask = imaging.select_overlapping_components(top_hat > contrast / 3, blob_mask)
    return _Blob(
        corners=(left, top, left + width, top + height),
        bar=fit_bar(np.argwhere(blob_mask), pixels_per_unit),
        intensity=intensity,
        contrast=contrast,
        neighbour_contrast=intensity - float(neighbour_intensity),
        clutter=float(outside_contrasts[int(0.82 * len(outside_contrasts))]),
        area_ratio=float(extended_mask.sum() / blob_mask.sum()),
    )
