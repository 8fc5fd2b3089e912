"""Convert the network's low-resolution logits to a mask at the image's resolution."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from preprocessing.arrays import FloatArray, Mask, UInt16Image
from preprocessing.bad import inputs, runtime
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason
from preprocessing.transforms import imaging

_CONFIDENT_LOGIT = 2.0  # Odds of about 7 to 1.
# In network pixels. Below this size, calcifications and nipples are misclassified as text.
_MIN_TEXT_AREA = 100


@dataclass(frozen=True)
class Detection:
    mask: Mask
    findings: tuple[QualityIssue, ...]
    inversion_logit: float  # The logit that the image is inverted (air is bright).
    axilla_logits: (
        FloatArray  # A 3 x 3 grid of logits for the position of the axilla in an MLO view.
    )
    foreign_area: float  # The fraction of the frame covered by labels and borders.


def detect_breast(image: UInt16Image, weights_path: Path | None = None) -> Detection:
    """Segment the breast in `image`, whose air must be dark.

    `weights_path=None` selects the bundled weights. The output has the orientation of `image`.
    """
    canvas = imaging.resize_to_square(image, inputs.CANVAS_SIZE)
    orientation = inputs.compute_canonical_orientation(canvas)
    logits = runtime.predict_logits(
        inputs.build_channels(orientation.reorient_image(canvas).copy()), weights_path
    )
    breast_logits, foreign_logits = (
        orientation.restore_image(layer).copy() for layer in logits.segmentation_logits
    )
    breast_mask = imaging.fill_largest_component(breast_logits > 0)
    # Remove only foreign components that have a high-confidence core and extend into the air.
    foreign_mask = imaging.select_overlapping_components(
        foreign_logits > 0, foreign_logits > _CONFIDENT_LOGIT
    )
    edge_artefact_mask = imaging.select_overlapping_components(
        foreign_mask, ~imaging.erode_mask(breast_mask, 1)
    )
    return Detection(
        mask=_upsample_breast_mask(image, breast_logits, breast_mask, edge_artefact_mask),
        findings=tuple(
            _find_uncertain_regions(breast_logits, breast_mask, foreign_mask, edge_artefact_mask)
        )[:1],
        inversion_logit=float(logits.inversion_logit),
        axilla_logits=orientation.restore_image(logits.axilla_logits),
        foreign_area=float(foreign_mask.mean()),
    )


def _upsample_breast_mask(
    image: UInt16Image, breast_logits: FloatArray, breast_mask: Mask, edge_artefact_mask: Mask
) -> Mask:
    """Return the breast mask at the resolution of `image`.

    Interpolating `breast_logits` locates the skin line with sub-pixel precision.
    """
    inner, outer = imaging.erode_mask(breast_mask, 2), imaging.dilate_mask(breast_mask, 2)
    air_level = _find_constant_air_level(image, outer, edge_artefact_mask)
    if air_level is None:
        logits = np.where(
            inner, _CONFIDENT_LOGIT, np.where(outer, breast_logits, -_CONFIDENT_LOGIT)
        ).astype(np.float32)
        mask = _resize_and_threshold(logits, image.shape)
    else:
        mask = _interpolate_mask(inner, image.shape) | _interpolate_mask(outer, image.shape) & (
            image > air_level
        )
    if (edge_artefact_mask & outer).any():
        mask &= ~_interpolate_mask(imaging.dilate_mask(edge_artefact_mask, 1), image.shape)
    return imaging.fill_largest_component(mask)


def _find_constant_air_level(
    image: UInt16Image, outer: Mask, edge_artefact_mask: Mask
) -> int | None:
    """Return the air intensity of `image` around `outer`, or None if the air is not constant.

    Most digital units set air to one value. Thresholding then locates the skin line most
    accurately.
    """
    air_band = imaging.dilate_mask(outer, 2) & ~outer & ~imaging.dilate_mask(edge_artefact_mask, 2)
    rows, columns = np.nonzero(air_band)
    height, width = image.shape
    sample = image[
        (2 * rows + 1) * height // (2 * inputs.INPUT_SIZE),
        (2 * columns + 1) * width // (2 * inputs.INPUT_SIZE),
    ]
    if sample.size and np.mean(sample == sample.min()) > 0.9:
        return int(sample.min())
    return None


def _resize_and_threshold(logits: FloatArray, shape: tuple[int, ...]) -> Mask:
    return np.asarray(cv2.resize(logits, shape[::-1], interpolation=cv2.INTER_LINEAR) > 0)


def _interpolate_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    mask_image = mask.view(np.uint8) * np.uint8(255)
    return np.asarray(cv2.resize(mask_image, shape[::-1], interpolation=cv2.INTER_LINEAR) > 127)


def _find_uncertain_regions(
    breast_logits: FloatArray, breast_mask: Mask, foreign_mask: Mask, edge_artefact_mask: Mask
) -> Iterator[QualityIssue]:
    breast_area = int(breast_mask.sum())
    text_mask = foreign_mask & breast_mask & ~edge_artefact_mask
    # A word may start over tissue, with only its next letter in the air.
    words = (
        imaging.find_components(imaging.dilate_mask(foreign_mask, 4), _MIN_TEXT_AREA)
        if text_mask.any()
        else []
    )
    for word in words:
        if (word & text_mask).any() and (word & foreign_mask).sum() >= _MIN_TEXT_AREA:
            detail = "Writing or a marker may lie over the tissue."
            yield QualityIssue(
                Reason.UNCERTAIN_MASK, detail, imaging.get_bounding_box(word & text_mask)
            )
    # On film the skin fades out, so a thin uncertain band along the skin line is normal.
    uncertain_mask = imaging.apply_opening(np.abs(breast_logits) < _CONFIDENT_LOGIT / 2, 4)
    for region, min_area, detail in (
        (uncertain_mask, breast_area / 25, "It is unclear whether this area is breast."),
        (
            (breast_logits > _CONFIDENT_LOGIT) & ~breast_mask,
            breast_area / 20,
            "What may be tissue lies apart from the breast.",
        ),
    ):
        if region.sum() >= min_area and (components := imaging.find_components(region, min_area)):
            yield QualityIssue(
                Reason.UNCERTAIN_MASK, detail, imaging.get_bounding_box(components[0])
            )
