"""Encode a phantom as a scanner's DICOM data set, with a header that marks it as synthetic."""

import uuid

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from preprocessing.phantoms.anatomy import MM_PER_PIXEL, View
from preprocessing.phantoms.cohort import Side
from preprocessing.phantoms.profiles import HospitalProfile
from preprocessing.phantoms.texture import Intensities

# PS3.16 CID 4014.
VIEW_CODES = {"CC": ("399162004", "cranio-caudal"), "MLO": ("399368009", "medio-lateral oblique")}
# Patient Orientation in the standard hanging, where a right breast points left.
ORIENTATIONS = {
    ("L", "CC"): ["A", "R"],
    ("R", "CC"): ["P", "L"],
    ("L", "MLO"): ["A", "FR"],
    ("R", "MLO"): ["P", "FL"],
}


def build_dataset(
    pixels: Intensities,
    profile: HospitalProfile,
    *,
    patient_id: str,
    exam_key: str,
    side: Side,
    view: View,
    has_implant_tag: bool = False,
) -> Dataset:
    """Return a data set for `pixels`, which must already be in the standard hanging for `side`.

    All UIDs are derived from `exam_key`.
    """
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.StudyInstanceUID = _derive_uid(exam_key)
    dataset.SeriesInstanceUID = _derive_uid(f"{exam_key}/series")
    dataset.SOPInstanceUID = _derive_uid(f"{exam_key}/{side}/{view}")
    _set_patient_tags(dataset, patient_id)
    _set_scanner_tags(dataset, profile)
    _set_view_tags(dataset, side, view)
    if has_implant_tag:
        dataset.BreastImplantPresent = "YES"
    _set_pixel_data(dataset, pixels, profile)
    return dataset


def _set_patient_tags(dataset: Dataset, patient_id: str) -> None:
    dataset.PatientName = f"PHANTOM^{patient_id}"
    dataset.PatientID = patient_id
    dataset.PatientSex = "F"
    dataset.StudyDate = "20000101"
    # Quality Control Image (0028,0300) is omitted, since it would exclude the image from studies.
    dataset.ImageComments = "Generated phantom. Not a person, and not for diagnosis."


def _set_scanner_tags(dataset: Dataset, profile: HospitalProfile) -> None:
    dataset.Modality = "MG"
    dataset.Manufacturer = "mammofed phantoms"
    dataset.ManufacturerModelName = profile.scanner
    dataset.ImageType = ["DERIVED", "SECONDARY" if profile.is_film else "PRIMARY", ""]
    dataset.BurnedInAnnotation = "NO"  # Set independently of the pixel content, as in real headers.
    if profile.is_film:
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        dataset.ConversionType = "DF"
        dataset.NominalScannedPixelSpacing = [MM_PER_PIXEL] * 2
    else:
        dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
        dataset.PresentationIntentType = "FOR PRESENTATION"
        dataset.ImagerPixelSpacing = [MM_PER_PIXEL] * 2
        dataset.PixelIntensityRelationship = "LOG"
        dataset.PixelIntensityRelationshipSign = 1 if profile.inverted else -1
        dataset.RescaleIntercept, dataset.RescaleSlope, dataset.RescaleType = 0, 1, "US"


def _set_view_tags(dataset: Dataset, side: Side, view: View) -> None:
    code = Dataset()
    code.CodeValue, code.CodeMeaning = VIEW_CODES[view]
    code.CodingSchemeDesignator = "SCT"
    code.ViewModifierCodeSequence = []
    dataset.ViewCodeSequence = [code]
    dataset.ViewPosition = view
    dataset.BodyPartExamined = "BREAST"
    dataset.ImageLaterality = side
    dataset.PatientOrientation = ORIENTATIONS[side, view]


def _set_pixel_data(dataset: Dataset, pixels: Intensities, profile: HospitalProfile) -> None:
    low, high = profile.stored_range
    intensities = 1 - pixels if profile.inverted else pixels
    stored_values = np.rint(low + (high - low) * intensities).astype(
        "<u2" if profile.bits_stored > 8 else "u1"
    )
    photometric = "MONOCHROME1" if profile.inverted else "MONOCHROME2"
    dataset.set_pixel_data(
        stored_values, photometric, profile.bits_stored, generate_instance_uid=False
    )
    dataset.PresentationLUTShape = "INVERSE" if profile.inverted else "IDENTITY"
    # The window that maps exactly `low` to `high` onto the display (PS3.3 C.11.2.1.2.1).
    dataset.WindowCenter = (low + high + 1) / 2
    dataset.WindowWidth = high - low + 1


def _derive_uid(name: str) -> str:
    """Return a deterministic UID for `name`, derived from a UUID (PS3.5 B.2)."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'mammofed phantom {name}').int}"
