"""Template context for the image viewer."""

from typing import Any

from federation.protocol import Closeup
from preprocessing.reasons import FLAGS, Reason
from preprocessing.settings import Settings
from studies.catalog.models import Image
from studies.catalog.reasons import get_reason_label
from studies.curation.previews import Inspection

FLAG_DESCRIPTIONS = {
    Reason.SUSPECTED_IMPLANT: "A large, bright, smoothly rounded area lies by the chest wall.",
    Reason.SUSPECTED_CLIPS: "Short, thin bars are far brighter than the tissue around them.",
    Reason.BAD_SCAN: "The image looks blank, cut off, or over- or underexposed.",
    Reason.UNCERTAIN_MASK: "The outline may miss tissue, or keep a label or a border.",
    Reason.TAG_CONFLICT: "The file's tags disagree with its pixels on polarity or orientation.",
}
MIN_REPORTED_FOREIGN_AREA = 0.0005  # A smaller fraction of the frame would print as 0.0%.


def describe_flags(image: Image) -> list[tuple[str, str]]:
    return [
        (get_reason_label(reason), FLAG_DESCRIPTIONS[reason])
        for reason in image.reasons
        if reason in FLAGS
    ]


def build_viewer_context(inspection: Inspection, *, apply_hanging: bool) -> dict[str, Any]:
    """Return the context of `curation/_viewer.html` for `inspection`.

    If `apply_hanging` is true, a right breast is flipped so that its chest wall is on the right,
    as in the standard hanging protocol.
    """
    image, closeup = inspection.image, inspection.closeup
    context = {
        "image": image,
        "closeup": closeup,
        "unavailable_reason": inspection.unavailable_reason,
    }
    if not closeup:
        return context
    width, height = closeup.width, closeup.height
    margin = max(width, height) / 100
    bounding_boxes = [
        {
            "label": get_reason_label(reason),
            "x": round(left * width - margin),
            "y": round(top * height - margin),
            "width": round((right - left) * width + 2 * margin),
            "height": round((bottom - top) * height + 2 * margin),
        }
        for reason, (left, top, right, bottom) in closeup.bounding_boxes
    ]
    outline = " ".join(f"{x * width:.1f},{y * height:.1f}" for x, y in closeup.outline)
    return context | {
        "bounding_boxes": bounding_boxes,
        "outline": outline,
        "is_flipped": apply_hanging and image.laterality == "R",
    }


def describe_pipeline_steps(image: Image, closeup: Closeup | None) -> list[tuple[str, str]]:
    """Return the name of each preprocessing step, and its result for `image`.

    The polarity and the orientation are unknown if `closeup` is None.
    """
    if Reason.UNREADABLE in image.reasons or not image.measures:
        return [("Read", "The file holds no single image that can be read.")]
    size = Settings().size
    spacing = f", {image.spacing[0]:.3g} mm apart" if image.spacing else ", with no stated spacing"
    flag_labels = [name for name, _ in describe_flags(image)]
    unknown_text = "Known only while the hospital shows the image."
    return [
        ("Read", f"{image.rows:,} by {image.columns:,} pixels{spacing}."),
        ("Polarity", _describe_polarity(closeup) if closeup else unknown_text),
        ("Mask", _describe_mask(image.measures)),
        ("Orientation", _describe_orientation(closeup) if closeup else unknown_text),
        ("Checks", f"{', '.join(flag_labels)}." if flag_labels else "Nothing was flagged."),
        ("Frame", f"Cropped to the breast and fitted into {size} by {size} pixels."),
    ]


def _describe_mask(measures: dict[str, float]) -> str:
    description = f"The breast covers about {measures.get('breast_area', 0):.0%} of the frame."
    foreign_area = measures.get("foreign_area", 0)
    if foreign_area >= MIN_REPORTED_FOREIGN_AREA:
        description += " Labels or borders were found."
    return description


def _describe_polarity(closeup: Closeup) -> str:
    return "Inverted, to make air dark." if closeup.inverted else "Kept: air was dark already."


def _describe_orientation(closeup: Closeup) -> str:
    transforms = {
        "turned from its side": closeup.transpose,
        "mirrored": closeup.flip_horizontal,
        "turned head up": closeup.flip_vertical,
    }
    description = " and ".join(name for name, is_applied in transforms.items() if is_applied)
    return f"{description.capitalize() or 'Kept'}: the chest wall is on the left."
