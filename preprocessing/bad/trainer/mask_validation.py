"""Reject K-means masks that miss the breast or include a label or a border.

Intensity cannot distinguish a label from tissue, so the checks use shape: a breast is smooth and
convex, except for the nipple and the folds at the chest wall. Sizes are in thumbnail pixels.
"""

import numpy as np

from preprocessing.arrays import Mask
from preprocessing.bad.trainer.kmeans import Segmentation
from preprocessing.transforms import imaging
from preprocessing.transforms.orientation import compute_taper, infer_orientation


def is_valid_mask(segmentation: Segmentation) -> bool:
    area = int(segmentation.thumbnail_mask.sum())
    if not 0.02 * segmentation.thumbnail_mask.size <= area <= 0.95 * segmentation.film_mask.sum():
        return False
    if compute_taper(segmentation.thumbnail_mask) < 0.1:
        return False
    chest_wall_mask, anterior_mask = _build_landmark_masks(segmentation.thumbnail_mask)
    smooth_mask = imaging.dilate_mask(imaging.apply_opening(segmentation.thumbnail_mask, 16), 1)
    unexplained_mask = ~(smooth_mask | chest_wall_mask)
    bright = _find_bright_components(segmentation, unexplained_mask)
    protruding = imaging.find_components(
        segmentation.thumbnail_mask & unexplained_mask, max(130, area / 120)
    )
    if not all(_is_nipple(component, anterior_mask) for component in (*bright, *protruding)):
        return False
    omitted_tissue = imaging.apply_opening(
        (segmentation.thumbnail > 0.5) & segmentation.film_mask & ~segmentation.thumbnail_mask, 3
    )
    return not imaging.find_components(omitted_tissue, area / 2)


def _build_landmark_masks(breast_mask: Mask) -> tuple[Mask, Mask]:
    """Return masks of the chest wall strip and, if cropped, the anterior part of `breast_mask`."""
    orientation = infer_orientation(breast_mask)
    chest_wall_mask, anterior_mask = np.zeros_like(breast_mask), np.zeros_like(breast_mask)
    oriented_mask = orientation.reorient_image(breast_mask)
    columns = imaging.get_bounding_slices(oriented_mask)[1]
    depth = columns.stop - columns.start
    orientation.reorient_image(chest_wall_mask)[:, : columns.start + max(16, depth // 6)] = True
    if depth > 0.95 * oriented_mask.shape[1]:
        orientation.reorient_image(anterior_mask)[:, -depth // 3 :] = True
    return chest_wall_mask, anterior_mask


def _find_bright_components(segmentation: Segmentation, unexplained_mask: Mask) -> list[Mask]:
    """Return the components of `unexplained_mask` that are brighter than tissue, near the breast.

    Text and plates are bright and extend into the air.
    """
    brightness_threshold = max(0.5 * float(segmentation.thumbnail.max()), 1.15)
    bright = (
        (segmentation.thumbnail > brightness_threshold) & segmentation.film_mask & unexplained_mask
    )
    # A word may start over the breast, with only its next letter in the air.
    dilated_breast = imaging.dilate_mask(segmentation.thumbnail_mask, 4)
    return [
        word
        for word in imaging.find_components(imaging.dilate_mask(bright, 2))
        if (word & bright).sum() >= 12 and (word & dilated_breast).any()
    ]


def _is_nipple(component: Mask, anterior_mask: Mask) -> bool:
    """Return whether `component` is a small region in `anterior_mask`.

    Contrast-enhanced images are cropped to the breast and show the nipple as a white spot.
    """
    return (
        bool(anterior_mask[component].all())
        and max(component[imaging.get_bounding_slices(component)].shape) <= 40
    )
