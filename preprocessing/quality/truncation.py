"""Detect images in which part of the breast is missing. Lengths are in thumbnail pixels."""

from collections.abc import Iterator

import numpy as np

from preprocessing.arrays import Mask
from preprocessing.issues import QualityIssue
from preprocessing.quality.scan import Scan, UInt8Image
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

_MAX_BLANK_LINE_RANGE = 3  # In grey levels.
_MAX_FILM_BORDER_FRACTION = 0.08  # A narrower blank strip at an image edge is a film border.
_EDGE_STRIP_WIDTH = 8  # The width of the region reported for a cropped edge.


def detect_blank_band(scan: Scan) -> QualityIssue | None:
    """Return an issue if tissue in `scan` ends abruptly at a uniform band that spans the image."""
    background_level = _estimate_background_level(scan)
    band_mask = np.zeros_like(scan.breast_mask)
    if rows := _find_truncating_band(scan.thumbnail, background_level, is_vertical=False):
        band_mask[rows] = True
    elif columns := _find_truncating_band(scan.thumbnail, background_level, is_vertical=True):
        band_mask[:, columns] = True
    else:
        return None
    detail = "Part of the breast is lost behind a blank band."
    return QualityIssue(Reason.BAD_SCAN, detail, scan.compute_source_box(band_mask))


def detect_cropped_breast(scan: Scan) -> QualityIssue | None:
    """Return an issue if thick tissue touches the anterior, bottom or top edge of `scan`.

    Images may be tightly cropped and stretched, so thresholds are fractions of the breast's size.
    """
    background_level = _estimate_background_level(scan)
    breast_contrast = np.median(scan.thumbnail[scan.breast_mask]) - background_level
    thick_tissue = scan.breast_mask & (scan.thumbnail > background_level + 0.4 * breast_contrast)
    cropped_mask = scan.breast_mask[imaging.get_bounding_slices(scan.breast_mask)]
    height, depth = cropped_mask.shape

    edge_mask = np.zeros_like(scan.breast_mask)
    if thick_tissue[:, -2].sum() > 0.35 * height:
        edge_mask[:, -_EDGE_STRIP_WIDTH:] = True
    elif thick_tissue[-2].sum() > 0.65 * depth:
        edge_mask[-_EDGE_STRIP_WIDTH:] = True
    elif thick_tissue[1].sum() > 0.6 * depth and not _has_axilla(cropped_mask):
        edge_mask[:_EDGE_STRIP_WIDTH] = True
    else:
        return None
    detail = "The breast runs off the edge of the image, so part of it may be missing."
    return QualityIssue(
        Reason.BAD_SCAN, detail, scan.compute_source_box(edge_mask & scan.breast_mask)
    )


def _find_truncating_band(
    thumbnail: UInt8Image, background_level: float, *, is_vertical: bool
) -> slice | None:
    """Return the rows (columns if `is_vertical`) of the first blank band that truncates tissue."""
    lines = thumbnail.T if is_vertical else thumbnail
    # Longer than the edge of a burned-in label.
    min_boundary_length = (0.22 if is_vertical else 0.12) * lines.shape[1]
    for start, stop in _find_blank_runs(lines):
        if is_vertical and _is_archive_padding(lines, stop, background_level):
            continue
        band_level = float(lines[start].mean())
        for adjacent_lines in (lines[:start][::-1], lines[stop:]):
            boundary_length = _count_truncated_pixels(adjacent_lines, band_level, background_level)
            if boundary_length > min_boundary_length:
                return slice(start, stop)
    return None


def _has_axilla(cropped_mask: Mask) -> bool:
    """Return whether `cropped_mask` is an oblique view, which normally touches the top edge.

    Such a view has a concavity below the axilla, or its nipple is low in the mask.
    """
    height, depth = cropped_mask.shape
    widths = cropped_mask.mean(axis=1)
    max_width_above = np.maximum.accumulate(widths)
    max_width_below = np.maximum.accumulate(widths[::-1])[::-1]
    concavity = (np.minimum(max_width_above, max_width_below) - widths)[: 2 * height // 3].max()
    nipple_position = np.flatnonzero(widths > 0.95 * widths.max()).mean() / height
    is_short_and_wide = widths[1] > 0.88 and depth > 0.6 * height
    return bool(concavity > 0.04 or (nipple_position > 0.45 and not is_short_and_wide))


def _estimate_background_level(scan: Scan) -> float:
    return float(np.quantile(scan.thumbnail[::4, ::4], 0.05))


def _find_blank_runs(lines: UInt8Image) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each sufficiently long run of uniform `lines`."""
    is_blank = np.ptp(lines, axis=1) <= _MAX_BLANK_LINE_RANGE
    transitions = np.flatnonzero(np.diff(is_blank, prepend=False, append=False))
    for start, stop in transitions.reshape(-1, 2).tolist():
        is_at_edge = start == 0 or stop == len(lines)
        min_fraction = _MAX_FILM_BORDER_FRACTION if is_at_edge else 0.015
        if stop - start > len(lines) * min_fraction:
            yield start, stop


def _is_archive_padding(columns: UInt8Image, stop: int, background_level: float) -> bool:
    """Return whether `columns[:stop]` is the padding of a film centred in a black square."""
    is_square = abs(len(columns) - columns.shape[1]) <= 1
    posterior_columns, anterior_columns = columns[:stop], columns[-1 - stop // 2 :]
    max_level = background_level + 10
    return bool(
        is_square
        and posterior_columns.mean() < max_level
        and np.quantile(anterior_columns, 0.9) < max_level
    )


def _count_truncated_pixels(lines: UInt8Image, band_level: float, background_level: float) -> int:
    """Return the length along which tissue ends abruptly at a band, for `lines` leading from it.

    The result is 0 at a skin line, which curves and fades towards the background.
    """
    if len(lines) < 9:
        return 0
    near_line, far_line = lines[2].astype(float), lines[8].astype(float)
    near_contrast, far_contrast = np.abs(near_line - band_level), np.abs(far_line - band_level)
    is_tissue = (far_line > background_level + 25) & (far_contrast > 8)
    truncated_count = int((is_tissue & (near_contrast > 0.65 * far_contrast)).sum())
    return truncated_count if truncated_count > 0.72 * is_tissue.sum() else 0
