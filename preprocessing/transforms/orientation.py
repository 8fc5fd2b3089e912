"""Determine the transform that puts the chest wall on the left and the superior side up."""

import re
from dataclasses import replace

import numpy as np

from preprocessing.arrays import FloatArray, Mask
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging
from preprocessing.transforms.geometry import OrientationTransform

_DIRECTION = re.compile(r"[APLRHF]{1,3}")
_COVERAGE_MARGIN = 0.3  # The difference in an edge's tissue coverage that is conclusive.
# The logit above which an untagged image is flipped. Most images are upright.
_AXILLA_LOGIT_THRESHOLD = 1.0


def resolve_orientation(
    mask: Mask, axilla_logits: FloatArray, directions: tuple[str, ...], view: str
) -> tuple[OrientationTransform, list[QualityIssue]]:
    """Return the transform that `directions` specifies, unless `mask` clearly contradicts it.

    `directions` is Patient Orientation (0020,0020). `axilla_logits` is a 3 x 3 grid of logits for
    the position of the axilla in an MLO view.
    """
    breast = _crop_to_breast(mask)
    inferred = infer_orientation(mask)
    top_logit, _, bottom_logit = inferred.reorient_image(axilla_logits)[:, 1].tolist()
    inferred = replace(
        inferred,
        flip_vertical=view != "CC" and bottom_logit > max(top_logit, _AXILLA_LOGIT_THRESHOLD),
    )
    tagged = _parse_patient_orientation(directions)
    if tagged is None:
        return inferred, []
    inferred_coverage = _compute_left_edge_coverage(inferred.reorient_image(breast))
    tagged_coverage = _compute_left_edge_coverage(tagged.reorient_image(breast))
    if inferred_coverage - tagged_coverage < _COVERAGE_MARGIN:
        return tagged, []
    if inferred.transpose == tagged.transpose:
        inferred = replace(inferred, flip_vertical=tagged.flip_vertical)
    detail = "Patient Orientation puts the chest wall on another edge, so the pixels decided."
    return inferred, [QualityIssue(Reason.TAG_CONFLICT, detail)]


def _parse_patient_orientation(directions: tuple[str, ...]) -> OrientationTransform | None:
    """Parse `directions`: row direction, then column direction (PS3.3 C.7.6.1.1.1).

    A (anterior) points towards the nipple. Return None if `directions` is unusable.
    """
    if len(directions) != 2 or not all(map(_DIRECTION.fullmatch, directions)):
        return None
    is_row_anteroposterior, is_column_anteroposterior = (
        direction[0] in "AP" for direction in directions
    )
    if is_row_anteroposterior == is_column_anteroposterior:
        return None
    anteroposterior, other_direction = (
        reversed(directions) if is_column_anteroposterior else directions
    )
    return OrientationTransform(
        transpose=is_column_anteroposterior,
        flip_horizontal=anteroposterior[0] == "P",
        flip_vertical="H" in other_direction,
    )


def infer_orientation(mask: Mask) -> OrientationTransform:
    """Return the transform that moves the edge of `mask` with the most tissue to the left."""
    breast = _crop_to_breast(mask)
    side_coverage = max(
        _compute_left_edge_coverage(breast), _compute_left_edge_coverage(breast[:, ::-1])
    )
    top_bottom_coverage = max(
        _compute_left_edge_coverage(breast.T), _compute_left_edge_coverage(breast[::-1].T)
    )
    transposed = top_bottom_coverage - side_coverage > _COVERAGE_MARGIN
    breast = OrientationTransform(transposed).reorient_image(breast)
    left_coverage = _compute_left_edge_coverage(breast)
    right_coverage = _compute_left_edge_coverage(breast[:, ::-1])
    return OrientationTransform(transposed, flip_horizontal=right_coverage > left_coverage)


def compute_taper(mask: Mask) -> float:
    """Return how much narrower `mask` is anteriorly than at the chest wall, from 0 to 1."""
    upright = infer_orientation(mask).reorient_image(_crop_to_breast(mask))
    return _compute_left_edge_coverage(upright) - _compute_left_edge_coverage(upright[:, ::-1])


def _crop_to_breast(mask: Mask) -> Mask:
    """Crop `mask` to the main breast region, so that a film border is not detected as its edge."""
    step = max(1, max(mask.shape) // 256)
    mask = mask[::step, ::step]
    widths, heights = mask.sum(axis=1), mask.sum(axis=0)
    bulk = np.outer(widths > widths.max() / 8, heights > heights.max() / 5)
    return mask[imaging.get_bounding_slices(bulk)]


def _compute_left_edge_coverage(breast: Mask) -> float:
    """Return the fraction of the left edge of `breast` that tissue covers."""
    return float(breast[:, : 1 + breast.shape[1] // 16].mean())
