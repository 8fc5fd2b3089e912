"""Detect images that are blank or do not show a breast."""

import cv2
import numpy as np

from preprocessing.arrays import Mask
from preprocessing.issues import QualityIssue
from preprocessing.quality.scan import Scan
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

_MIN_THUMBNAIL_SIZE = 16


def detect_blank_image(scan: Scan) -> QualityIssue | None:
    if min(scan.thumbnail.shape) < _MIN_THUMBNAIL_SIZE:
        return _build_issue("The image is too small or too narrow to show a breast.")
    pixel_std = float(scan.image[::4, ::4].std())
    if pixel_std < 1:
        return _build_issue("The image is blank.")
    # Averaging over large areas preserves a breast but removes noise.
    coarse_image = imaging.resize_image(scan.thumbnail, (_MIN_THUMBNAIL_SIZE, _MIN_THUMBNAIL_SIZE))
    if coarse_image.std() < 0.25 * pixel_std:
        return _build_issue("The image holds only noise or a fine pattern.")
    return None


def detect_missing_breast(scan: Scan) -> QualityIssue | None:
    """Return an issue unless `scan.breast_mask` has the shape, contrast and texture of a breast.

    A breast is one convex, textured region with a straight chest wall, on a dark, uniform
    background.
    """
    interior = scan.compute_interior_mask(3)
    background = ~imaging.dilate_mask(scan.breast_mask, 3)
    if interior.mean() < 0.015:
        return _build_issue("No breast can be seen in the image.")
    if background.mean() < 0.02:
        return _build_issue("No breast can be seen: there is no skin line with air beyond it.")

    cropped_mask = scan.breast_mask[imaging.get_bounding_slices(scan.breast_mask)]
    chest_wall_strip = cropped_mask[:, : 1 + cropped_mask.shape[1] // 12]
    if chest_wall_strip.mean(axis=0).max() < 0.6 or _compute_solidity(scan.breast_mask) < 0.7:
        return _build_issue("What the image shows does not have the shape of a breast.")

    # The background may have film fog and grain, so it is measured after blurring.
    blurred = cv2.blur(scan.thumbnail, (5, 5))
    quartiles = np.quantile(blurred[background], [0.25, 0.5, 0.75]).tolist()
    lower_quartile, background_median, upper_quartile = quartiles
    contrast = float(np.median(blurred[interior])) - background_median
    if contrast < max(10, 2 * (upper_quartile - lower_quartile)):
        return _build_issue("No breast can be seen: the background is not darker, even air.")

    gradient = cv2.morphologyEx(scan.thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    if float(np.quantile(gradient[interior], 0.8)) < 2:
        return _build_issue(
            "No breast can be seen: the bright area has none of the texture of tissue."
        )
    return None


def _compute_solidity(mask: Mask) -> float:
    """Return the area of `mask` divided by the area of its convex hull."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return float(mask.sum() / cv2.contourArea(cv2.convexHull(np.vstack(contours))))


def _build_issue(detail: str) -> QualityIssue:
    """Build a bad-scan issue with `detail`, whose bounding box is the whole image."""
    return QualityIssue(Reason.BAD_SCAN, detail, (0, 0, 1, 1))
