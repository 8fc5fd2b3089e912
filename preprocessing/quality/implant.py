"""Detect an implant: a large, bright region near the chest wall with an elliptical boundary.

Glandular tissue and masses can be as bright, but their boundaries are irregular. Lengths are in
thumbnail pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from preprocessing.arrays import FloatArray, Mask
from preprocessing.issues import QualityIssue
from preprocessing.quality.ellipses import Ellipse, Float64Array, fit_ellipses
from preprocessing.quality.scan import Scan
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

_SKIN_MARGIN = 4  # Excludes the skin line, which is also a smooth, convex edge.
_MAX_EDGE_POINT_COUNT = 400
_PROFILE_OFFSETS = np.arange(-8, 9)  # Along an ellipse's normal, from inside to outside.


@dataclass(frozen=True, eq=False)
class _ImplantCandidate:
    """Measurements along the part of an ellipse that is inside the breast."""

    mask: Mask
    area_fraction: float  # As a fraction of the breast area.
    chest_wall_distance: float  # As a fraction of the breast's depth.
    arc_degrees: float  # The total turning angle of the supported boundary.
    support: float  # The fraction of boundary points at which the intensity drop is steepest.
    edge_contrast: float  # Inside minus outside, in grey levels.
    clutter: float  # The variation of the tissue on both sides of the boundary.

    @property
    def is_implant(self) -> bool:
        return (
            self.area_fraction > 0.06
            and self.chest_wall_distance < 0.25
            and self.arc_degrees > 80
            # The border of the compressed region is also round, and encloses most of the breast.
            and self.support > 0.73 + 0.17 * self.area_fraction
            and self.edge_contrast > max(10, 3.5 * self.clutter, 30 * self.area_fraction)
        )


def segment_implant(scan: Scan) -> Mask:
    """Return the implant mask of `scan` in thumbnail coordinates; empty if there is no implant."""
    for candidate in _find_candidates(scan):
        if candidate.is_implant:
            return candidate.mask
    return np.zeros_like(scan.breast_mask)


def build_implant_issue(scan: Scan, implant_mask: Mask) -> QualityIssue | None:
    if not implant_mask.any():
        return None
    detail = "A large, bright, smoothly rounded area by the chest wall may be an implant."
    return QualityIssue(Reason.SUSPECTED_IMPLANT, detail, scan.compute_source_box(implant_mask))


def _find_candidates(scan: Scan) -> Iterator[_ImplantCandidate]:
    thumbnail = scan.thumbnail.astype(np.float32)
    blurred = np.asarray(cv2.GaussianBlur(thumbnail, (0, 0), 1.5), np.float32)
    interior = scan.compute_interior_mask(_SKIN_MARGIN)
    for ellipse in _fit_edge_ellipses(blurred, interior):
        is_inside = _interpolate_image(interior.astype(np.float32), ellipse.boundary[None])[0] > 0.5
        if is_inside.sum() >= 15:
            yield _measure_candidate(scan.breast_mask, blurred, ellipse, is_inside)


def _fit_edge_ellipses(blurred: FloatArray, interior: Mask) -> list[Ellipse]:
    """Fit ellipses to the long Canny edges of `blurred` within `interior`."""
    if not interior.any():
        return []
    dx = cv2.Sobel(blurred, cv2.CV_32F, 1, 0)
    dy = cv2.Sobel(blurred, cv2.CV_32F, 0, 1)
    threshold = max(12, float(np.quantile(cv2.magnitude(dx, dy)[interior][::5], 0.8)))
    edges = cv2.Canny(
        dx.astype(np.int16), dy.astype(np.int16), threshold, threshold, L2gradient=True
    )
    _, components = cv2.connectedComponents(edges * interior)
    rows, columns = np.nonzero(components)
    component_ids = components[rows, columns].astype(np.int32)
    long_edge_indices = np.flatnonzero(np.bincount(component_ids)[component_ids] >= 15)
    if len(long_edge_indices) < 25:
        return []

    stride = 1 + len(long_edge_indices) // _MAX_EDGE_POINT_COUNT
    sample_indices = long_edge_indices[::stride]
    rows, columns = rows[sample_indices], columns[sample_indices]
    points = np.column_stack([columns, rows]).astype(float)
    gradients = np.column_stack([dx[rows, columns], dy[rows, columns]]).astype(float)
    min_radius = 0.1 * np.sqrt(interior.sum())
    return fit_ellipses(points, -gradients, component_ids[sample_indices], min_radius)


def _interpolate_image(image: FloatArray, points: Float64Array) -> FloatArray:
    """Sample `image` bilinearly at `points` (`[lines, points, (x, y)]`); 0 outside `image`."""
    x, y = np.moveaxis(points.astype(np.float32), -1, 0)
    return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR), np.float32)


def _measure_candidate(
    breast_mask: Mask, blurred: FloatArray, ellipse: Ellipse, is_inside: Mask
) -> _ImplantCandidate:
    """Measure intensity profiles across `ellipse` at the boundary points where `is_inside`."""
    offsets = _PROFILE_OFFSETS[:, None] * ellipse.normals[is_inside, None]
    profile_points = ellipse.boundary[is_inside, None] + offsets
    # Averaging along the boundary suppresses tissue texture.
    profiles = cv2.blur(_interpolate_image(blurred, profile_points), (1, 3))
    intensity_drops = profiles[:, :-4] - profiles[:, 4:]
    boundary_drops = intensity_drops[:, intensity_drops.shape[1] // 2]
    outermost_drops = intensity_drops[:, [0, -1]]
    edge_contrast = float(np.median(boundary_drops))
    is_steepest = boundary_drops >= 0.87 * intensity_drops[:, 2:-2].max(axis=1)
    is_supported = is_steepest & (boundary_drops > edge_contrast / 3)
    cosines = (ellipse.normals * np.roll(ellipse.normals, 1, axis=0)).sum(axis=1)
    turning_angles = np.degrees(np.arccos(cosines.clip(-1, 1)))

    ellipse_mask = np.zeros(breast_mask.shape, np.uint8)
    cv2.fillConvexPoly(ellipse_mask, np.rint(ellipse.boundary).astype(np.int32), (1,))
    mask = (ellipse_mask > 0) & breast_mask
    breast_columns = imaging.get_bounding_slices(breast_mask)[1]
    breast_depth = breast_columns.stop - breast_columns.start
    return _ImplantCandidate(
        mask=mask,
        area_fraction=float(mask.sum() / breast_mask.sum()),
        chest_wall_distance=(imaging.get_bounding_slices(mask)[1].start - breast_columns.start)
        / breast_depth,
        arc_degrees=float(turning_angles[is_inside][is_supported].sum()),
        support=float(is_supported.mean()),
        edge_contrast=edge_contrast,
        clutter=float(np.median(np.abs(outermost_drops - np.median(outermost_drops, axis=0)))),
    )
