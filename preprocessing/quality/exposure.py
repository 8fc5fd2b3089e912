"""Detect overexposure and underexposure."""

import numpy as np

from preprocessing.arrays import Mask
from preprocessing.issues import QualityIssue
from preprocessing.quality.scan import Scan
from preprocessing.reasons import Reason

_MAX_CLIPPED_FRACTION = 0.2  # A fraction of the breast area.
_MIN_MEDIAN_INTENSITY = 28  # Measured over the breast, in 8-bit grey levels.


def detect_exposure_error(scan: Scan, implant_mask: Mask) -> QualityIssue | None:
    """Return an issue if the breast in `scan` is largely clipped to white or black, or too dark.

    `implant_mask` is excluded, because an implant is white at any exposure.
    """
    tissue_mask = scan.compute_interior_mask(2) & ~implant_mask
    if not tissue_mask.any():
        return None
    pixels = scan.point_samples  # Averaging would mix clipped pixels with their neighbours.
    tissue_pixels = pixels[tissue_mask]
    # After rescaling, the detector's saturation level may be below white.
    white_mask = tissue_mask & (pixels >= max(128, np.quantile(tissue_pixels, 0.99) - 1))
    black_mask = tissue_mask & (pixels <= int(pixels.min()) + 1)
    checks = [(white_mask, "white", "overexposed"), (black_mask, "black", "underexposed")]
    for clipped_mask, colour, defect in checks:
        clipped_fraction = clipped_mask.sum() / len(tissue_pixels)
        if clipped_fraction > _MAX_CLIPPED_FRACTION:
            detail = f"{clipped_fraction:.0%} of the breast is plain {colour}; it may be {defect}."
            return QualityIssue(Reason.BAD_SCAN, detail, scan.compute_source_box(clipped_mask))
    if np.median(tissue_pixels) < _MIN_MEDIAN_INTENSITY:
        detail = "The breast is almost black; it may be underexposed."
        return QualityIssue(Reason.BAD_SCAN, detail, scan.compute_source_box(scan.breast_mask))
    return None
