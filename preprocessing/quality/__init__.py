"""Image quality checks whose results a clinician reviews. `docs/flags.md` has their evaluation."""

from preprocessing.arrays import Mask, UInt16Image
from preprocessing.issues import QualityIssue
from preprocessing.quality.clips import detect_clips
from preprocessing.quality.content import detect_blank_image, detect_missing_breast
from preprocessing.quality.exposure import detect_exposure_error
from preprocessing.quality.implant import build_implant_issue, segment_implant
from preprocessing.quality.scan import Scan
from preprocessing.quality.truncation import detect_blank_band, detect_cropped_breast
from preprocessing.reasons import Reason
from preprocessing.transforms.geometry import OrientationTransform

__all__ = ["find_quality_issues"]

_NO_BREAST_MASK_ISSUE = QualityIssue(
    Reason.UNCERTAIN_MASK, "No breast was recognised, so no mask can be right."
)


def find_quality_issues(
    image: UInt16Image, mask: Mask, orientation: OrientationTransform
) -> list[QualityIssue]:
    """Return the quality issues of a rendered `image` of up to 1024 pixels per side.

    `image` and its breast `mask`, which may be empty, are in the source orientation;
    `orientation` moves the chest wall to the left. Each reason is returned at most once, so a
    bad scan is reported with its most specific defect.
    """
    scan = Scan.from_image(image, mask, orientation)
    if blank_issue := detect_blank_image(scan):
        return [blank_issue, _NO_BREAST_MASK_ISSUE]
    implant_mask = segment_implant(scan)
    scan_issue = detect_blank_band(scan) or detect_exposure_error(scan, implant_mask)
    if missing_breast_issue := detect_missing_breast(scan):
        return [scan_issue or missing_breast_issue, _NO_BREAST_MASK_ISSUE]
    scan_issue = scan_issue or detect_cropped_breast(scan)
    issues = (build_implant_issue(scan, implant_mask), detect_clips(scan), scan_issue)
    return [issue for issue in issues if issue]
