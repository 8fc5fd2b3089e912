"""Segment the breast with K-means on intensities.

The clusters identify high-confidence tissue. The threshold is then set slightly above the intensity
of the surrounding air, because a cluster boundary would exclude the low-intensity tissue under the
skin.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import FloatArray, Mask, UInt16Image
from preprocessing.transforms import imaging

THUMBNAIL_SIZE = 256  # Shapes are analysed at this size; every radius is in thumbnail pixels.
_CLUSTER_COUNT = 4
# On a scale where air is 0 and median tissue is 1.
_THRESHOLDS = (0.2, 0.14, 0.1, 0.07, 0.045, 0.03)
_FLAT_AIR_THRESHOLD = 0.02


@dataclass(frozen=True)
class Segmentation:
    mask: Mask  # The breast mask at the source image's resolution.
    thumbnail: FloatArray  # The downscaled image, normalised so that air is 0 and tissue is 1.
    thumbnail_mask: Mask  # The breast mask at thumbnail resolution.
    film_mask: Mask  # The part of the thumbnail inside any film borders.


def segment_breast(image: UInt16Image) -> Segmentation:
    scale = THUMBNAIL_SIZE / max(image.shape)
    shape = tuple(max(8, round(length * scale)) for length in image.shape)
    thumbnail = imaging.resize_image(image, shape).astype(np.float32)
    film_mask = _mask_film_interior(thumbnail)
    exposed = imaging.get_bounding_slices(
        film_mask & imaging.apply_opening(thumbnail > thumbnail.min(), 1)
    )
    core = _extract_main_component(
        film_mask & (thumbnail > _compute_tissue_threshold(thumbnail[exposed]))
    )
    low, air_level, high = np.quantile(
        _sample_air(thumbnail[exposed], core[exposed]), [0.25, 0.5, 0.75]
    ).tolist()
    contrast = float(np.median(thumbnail[core])) - air_level if core.any() else 0
    if contrast <= 0 or min(image.shape) < 16:
        empty_mask = np.zeros(shape, bool)
        return Segmentation(np.zeros(image.shape, bool), thumbnail * 0, empty_mask, ~empty_mask)

    thumbnail = (thumbnail - air_level) / contrast
    tissue = thumbnail * film_mask
    is_flat = high - low < 0.002 * contrast and air_level <= np.quantile(image[::8, ::8], 0.02)
    threshold = _FLAT_AIR_THRESHOLD if is_flat else _select_fog_threshold(tissue)
    thumbnail_mask = _extract_breast_mask(tissue > threshold)
    mask = _refine_mask(thumbnail_mask, image > air_level + threshold * contrast)
    return Segmentation(mask, thumbnail, thumbnail_mask, film_mask)


def _compute_tissue_threshold(thumbnail: FloatArray) -> float:
    """Return the upper bound of the darkest K-means cluster of `thumbnail`.

    Intensities are clipped first, so that black patches and white labels form no cluster.
    """
    low, high = np.quantile(thumbnail, [0.08, 0.95]).tolist()
    if low == high:
        return float(low + thumbnail.min()) / 2
    step = (high - low) / 255
    bins = np.rint((thumbnail.clip(low, high) - low) / step).astype(np.intp)
    return float(low + step * _compute_cluster_centres(np.bincount(bins.ravel()))[:2].mean())


def _compute_cluster_centres(counts: NDArray[np.intp]) -> NDArray[np.float64]:
    """Run Lloyd's algorithm on the histogram `counts`, from evenly spaced initial centres."""
    bins = np.arange(len(counts))
    centres = np.linspace(0, len(counts) - 1, _CLUSTER_COUNT)
    for _ in range(30):
        nearest = np.searchsorted((centres[:-1] + centres[1:]) / 2, bins)
        sizes = np.bincount(nearest, counts, _CLUSTER_COUNT)
        sums = np.bincount(nearest, counts * bins, _CLUSTER_COUNT)
        previous, centres = centres, np.where(sizes > 0, sums / np.maximum(sizes, 1), centres)
        if (previous == centres).all():
            break
    return centres


def _sample_air(thumbnail: FloatArray, core: Mask) -> FloatArray:
    """Return air pixels of `thumbnail`, as far from `core` and its dim skin line as possible."""
    air_mask = ~core
    for _ in range(3):
        eroded_mask = imaging.erode_mask(air_mask, 5)
        if eroded_mask.mean() < 0.05:
            break
        air_mask = eroded_mask
    return thumbnail[air_mask] if air_mask.any() else thumbnail


def _mask_film_interior(thumbnail: FloatArray) -> Mask:
    """Return the mask of `thumbnail` without its film borders.

    A border is a bright strip along a whole edge that ends in a straight intensity step.
    """
    inside = np.ones(thumbnail.shape, bool)
    dark, light = np.quantile(thumbnail[::4, ::4], [0.08, 0.95]).tolist()
    step = 0.2 * (light - dark)
    for rotation_count in range(4):
        lines = np.rot90(thumbnail, rotation_count)
        depth = len(lines) // 6
        is_bright = (lines[:depth] > dark + step).mean(axis=1) > 0.9
        is_step = (lines[:depth] - lines[3 : depth + 3] > step).mean(axis=1) > 0.35
        borders = np.flatnonzero(is_bright & is_step)
        if borders.size:
            np.rot90(inside, rotation_count)[: borders[-1] + 3] = False
    return inside


def _select_fog_threshold(thumbnail: FloatArray) -> float:
    """Return the lowest of `_THRESHOLDS` at which the mask of `thumbnail` excludes the fog."""
    accepted_threshold = _THRESHOLDS[0]
    breast_mask = _extract_main_component(thumbnail > accepted_threshold)
    for threshold in _THRESHOLDS[1:]:
        candidate_mask = _extract_main_component(thumbnail > threshold)
        if (candidate_mask & ~imaging.dilate_mask(breast_mask, 5)).mean() > 0.002:
            break
        accepted_threshold, breast_mask = threshold, candidate_mask
    return accepted_threshold


def _extract_main_component(foreground: Mask) -> Mask:
    return imaging.fill_largest_component(imaging.apply_opening(foreground, 3))


def _extract_breast_mask(foreground: Mask) -> Mask:
    """Return the breast mask in `foreground`: nipple and tapered ends, but no attached lines."""
    return imaging.fill_largest_component(
        foreground & imaging.dilate_mask(_extract_main_component(foreground), 5)
    )


def _refine_mask(thumbnail_mask: Mask, above_air: Mask) -> Mask:
    """Upsample `thumbnail_mask`, taking the skin line from `above_air` within one pixel of it."""
    inner = imaging.resize_mask(imaging.erode_mask(thumbnail_mask, 1), above_air.shape)
    outer = imaging.resize_mask(imaging.dilate_mask(thumbnail_mask, 1), above_air.shape)
    return imaging.fill_largest_component(inner | outer & above_air)
