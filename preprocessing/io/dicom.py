"""Read a DICOM file's header, including its polarity and orientation tags."""

import re
from functools import partial
from pathlib import Path

from pydicom import Dataset

from preprocessing.header import Header
from preprocessing.io import codecs, container, eligibility, greyscale, tags, view_position
from preprocessing.io.source import Pixels, Source, UnreadableError, validate_size
from preprocessing.reasons import Reason, Unreadable


def open_dicom(path: Path) -> Source:
    dataset, pixel_data = container.read_header(path)
    header = _build_header(dataset)
    findings = tuple(eligibility.find_header_issues(dataset, header.view))
    is_not_mammogram = any(finding.reason is Reason.NOT_A_MAMMOGRAM for finding in findings)
    should_skip_decoding = is_not_mammogram and (
        eligibility.is_multi_frame(dataset) or pixel_data is None
    )
    return Source(
        header,
        None
        if should_skip_decoding
        else partial(_decode_pixels, path, dataset, pixel_data, header),
        findings,
        _get_inversion_tags(dataset),
        tuple(tags.get_codes(dataset, "PatientOrientation")),
    )


def _decode_pixels(
    path: Path, dataset: Dataset, pixel_data: container.PixelData | None, header: Header
) -> Pixels:
    validate_size(header, max(path.stat().st_size, (pixel_data and pixel_data.length) or 0))
    if pixel_data is None:
        raise UnreadableError(
            Unreadable.NO_PIXELS,
            "The file has no Pixel Data element or is truncated; export the image again.",
        )
    return greyscale.build_pixels(dataset, *codecs.decode_pixel_data(dataset, pixel_data))


def _build_header(dataset: Dataset) -> Header:
    date = re.sub(r"\D", "", tags.get_text(dataset, "StudyDate"))
    return Header(
        patient_id=tags.get_text(dataset, "PatientID"),
        study_uid=tags.get_text(dataset, "StudyInstanceUID"),
        accession=tags.get_text(dataset, "AccessionNumber"),
        study_date=date if len(date) == 8 else "",
        sop_uid=tags.get_text(dataset, "SOPInstanceUID"),
        side=_get_laterality(dataset),
        view=view_position.get_view_position(dataset),
        manufacturer=tags.get_text(dataset, "Manufacturer"),
        model=tags.get_text(dataset, "ManufacturerModelName"),
        rows=int(tags.get_number(dataset, "Rows") or 0),
        columns=int(tags.get_number(dataset, "Columns") or 0),
        spacing=_get_spacing(dataset),
        aspect_ratio=_get_aspect_ratio(dataset),
    )


def _get_laterality(dataset: Dataset) -> str:
    frame_anatomy_items = [
        item
        for keyword in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
        for group in tags.get_values(dataset, keyword)[:1]
        for item in tags.get_values(group, "FrameAnatomySequence")
    ]
    lateralities = [tags.get_code(dataset, "ImageLaterality"), tags.get_code(dataset, "Laterality")]
    lateralities += [
        tags.get_code(item, "FrameLaterality") for item in (dataset, *frame_anatomy_items)
    ]
    return next(
        (laterality[0] for laterality in lateralities if laterality in {"L", "R", "LEFT", "RIGHT"}),
        "",
    )


def _get_spacing(dataset: Dataset) -> tuple[float, float] | None:
    """Return the magnification-corrected row and column spacing of `dataset` in mm (PS3.3 10.7.1).

    Pixel Spacing is already corrected; the other two elements are measured at the detector.
    """
    magnification = max(
        tags.get_number(dataset, "EstimatedRadiographicMagnificationFactor") or 1, 1
    )
    for keyword, factor in (
        ("PixelSpacing", 1),
        ("ImagerPixelSpacing", magnification),
        ("NominalScannedPixelSpacing", magnification),
    ):
        spacing = tags.get_numbers(dataset, keyword)
        if len(spacing) in (1, 2) and min(spacing) > 0:
            return spacing[0] / factor, spacing[-1] / factor
    return None


def _get_aspect_ratio(dataset: Dataset) -> tuple[float, float] | None:
    """Return the Pixel Aspect Ratio of `dataset`, used if it has no spacing (PS3.3 C.7.6.3.1.7)."""
    ratio = tags.get_numbers(dataset, "PixelAspectRatio")
    return (ratio[0], ratio[1]) if len(ratio) == 2 and min(ratio) > 0 else None


def _get_inversion_tags(dataset: Dataset) -> tuple[bool, ...]:
    """Return, for each polarity tag in `dataset`, whether it requires inversion.

    The three tags are redundant (PS3.3 C.8.11.3.1.2), so inversions never accumulate.
    """
    # Sign +1: stored values increase with X-ray intensity, which is highest in air.
    is_decreasing = greyscale.is_transform_decreasing(dataset)
    inversion_by_tag = {
        "PhotometricInterpretation": {"MONOCHROME1": True, "MONOCHROME2": False},
        "PresentationLUTShape": {"INVERSE": True, "IDENTITY": False},
        "PixelIntensityRelationshipSign": {"1": not is_decreasing, "-1": is_decreasing},
    }
    inversions = (
        inversion_by_value.get(tags.get_code(dataset, keyword))
        for keyword, inversion_by_value in inversion_by_tag.items()
    )
    return tuple(inverts for inverts in inversions if inverts is not None)
