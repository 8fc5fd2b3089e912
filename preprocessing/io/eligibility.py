"""Derive exclusion reasons and notes from a DICOM header."""

import re
from collections.abc import Iterator

from pydicom import Dataset, uid

from preprocessing.io import tags, view_position
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason

_IMPLANT_DISPLACED_CODES = {"399209000", "R-102D5"}
_SPOT_COMPRESSION_CODES = {"399055006", "R-102D7"}
_MAGNIFICATION_CODES = {"399163009", "R-102D6"}
_SPECIMEN_CODES = {"127457009", "G-8310", "119376003"}
_SPECIAL_PADDLE = re.compile(r"SPOT|SPT|(?<!I)MAG")  # The lookbehind prevents a match in "IMAGING".

# Real mammograms also have modality CR or RG, or none.
_MODALITIES = {"", "MG", "CR", "DX", "RG", "OT", "SC", "DF"}
_BREAST = re.compile(r"BREAST|MAMM?[AO]|BRUST|SEIN|SENO")
_UNSPECIFIED_BODY_PARTS = {"", "UNKNOWN", "NONE", "OTHER"}
_BREAST_REGION = re.compile(r"T-04...|76752008|80248007|73056007|63762007")
_FOR_PROCESSING = (
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
)
_NON_MAMMOGRAM_SOP_CLASS = re.compile(
    r"\b(CT|MR|Ultrasound|Tomosynthesis|Breast Projection|SR|PDF|Document|Presentation State)\b"
)
_TOMOSYNTHESIS_IMAGE_TYPES = {"TOMOSYNTHESIS", "TOMO_PROJ", "TOMO_SCOUT", "VOLUME", "GENERATED_2D"}


def find_header_issues(dataset: Dataset, view: str) -> Iterator[QualityIssue]:
    sop_class = _get_sop_class(dataset)
    modifiers = view_position.get_view_modifiers(dataset)
    if detail := _describe_non_mammogram(dataset, modifiers):
        yield QualityIssue(Reason.NOT_A_MAMMOGRAM, detail)
    if (
        tags.get_code(dataset, "PresentationIntentType").replace("_", " ") == "FOR PROCESSING"
        or sop_class in _FOR_PROCESSING
    ):
        yield QualityIssue(Reason.FOR_PROCESSING, "It is raw detector data, not meant for reading.")
    if "RECOMBINED" in tags.get_codes(dataset, "ImageType"):
        yield QualityIssue(Reason.CONTRAST_ENHANCED, "It is a recombined contrast image.")
    if detail := _describe_special_view(dataset, view, modifiers):
        yield QualityIssue(Reason.SPECIAL_VIEW, detail)
    if tags.get_code(dataset, "BreastImplantPresent") == "YES":
        yield QualityIssue(Reason.IMPLANT, "The header says that an implant is present.")
    elif modifiers & _IMPLANT_DISPLACED_CODES or view_position.has_implant_displaced_suffix(
        dataset
    ):
        yield QualityIssue(Reason.IMPLANT, "It is an implant-displaced view.")
    if tags.get_code(dataset, "ConversionType") == "DF":
        yield QualityIssue(Reason.SCANNED_FILM, "It is digitised film.")
    elif f"{sop_class}.".startswith(f"{uid.SecondaryCaptureImageStorage}."):
        yield QualityIssue(Reason.SCANNED_FILM, "It is a secondary capture, as scanned film is.")


def is_multi_frame(dataset: Dataset) -> bool:
    return (tags.get_number(dataset, "NumberOfFrames") or 1) > 1


def _get_sop_class(dataset: Dataset) -> uid.UID:
    meta = getattr(dataset, "file_meta", Dataset())
    return uid.UID(
        tags.get_text(dataset, "SOPClassUID") or tags.get_text(meta, "MediaStorageSOPClassUID")
    )


def _describe_non_mammogram(dataset: Dataset, modifiers: set[str]) -> str | None:
    if _TOMOSYNTHESIS_IMAGE_TYPES.intersection(tags.get_codes(dataset, "ImageType")):
        return "It is tomosynthesis, or was computed from it."
    if is_multi_frame(dataset):
        return "It has several frames."
    sop_class = _get_sop_class(dataset)
    # The `name` of an unregistered UID is the UID itself, which must not appear in the message.
    if sop_class.name != sop_class and _NON_MAMMOGRAM_SOP_CLASS.search(sop_class.name):
        return f"Its DICOM class is {sop_class.name}."
    if tags.get_code(dataset, "Modality") not in _MODALITIES:
        return "It comes from another kind of scanner, or is a report."
    if _is_other_body_part(dataset):
        return "It shows another part of the body."
    coded_items = [
        item
        for keyword in ("ViewCodeSequence", "AnatomicRegionSequence", "SpecimenTypeCodeSequence")
        for item in tags.get_values(dataset, keyword)
    ]
    is_specimen = "SPECIMEN" in (
        tags.get_code(dataset, "ViewPosition"),
        *tags.get_codes(dataset, "ImageType"),
    )
    if is_specimen or (tags.get_code_values(coded_items) | modifiers) & _SPECIMEN_CODES:
        return "It shows a specimen."
    if tags.get_code(dataset, "QualityControlImage") == "YES":
        return "It shows a quality-control phantom."
    return None


def _is_other_body_part(dataset: Dataset) -> bool:
    if (body_part := tags.get_code(dataset, "BodyPartExamined")) not in _UNSPECIFIED_BODY_PARTS:
        return not _BREAST.search(body_part)
    regions = tags.get_values(dataset, "AnatomicRegionSequence")
    if tags.get_code(dataset, "Modality") == "MG" or not any(tags.get_code_values(regions)):
        return False
    return not any(
        _BREAST_REGION.fullmatch(tags.get_code(region, "CodeValue"))
        or _BREAST.search(tags.get_code(region, "CodeMeaning"))
        for region in regions
    )


def _describe_special_view(dataset: Dataset, view: str, modifiers: set[str]) -> str | None:
    if modifiers & _SPOT_COMPRESSION_CODES:
        return "It is a spot compression view."
    if modifiers & _MAGNIFICATION_CODES:
        return "It is a magnification view."
    if _SPECIAL_PADDLE.search(tags.get_code(dataset, "PaddleDescription")):
        return "It was taken with a spot or magnification paddle."
    if view not in {"", "CC", "MLO"}:
        return f"The view is {view}, not CC or MLO."
    return None
