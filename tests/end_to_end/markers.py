"""A phantom hospital with a marker string in every identifying tag, file name and column."""

import csv

import pydicom

from preprocessing.phantoms import write_hospital

MARKER_TEXT, MARKER_DATE, MARKER_UID = "QZXMARK", "19370423", "1.2.826.0.1.987651234"
MARKERS = [MARKER_TEXT, MARKER_TEXT.lower(), MARKER_DATE, "1937-04-23", MARKER_UID]

TEXT_TAGS = [
    "PatientName",
    "OtherPatientIDs",
    "OtherPatientNames",
    "PatientAddress",
    "PatientTelephoneNumbers",
    "PatientComments",
    "MedicalRecordLocator",
    "IssuerOfPatientID",
    "AccessionNumber",
    "StudyID",
    "InstitutionName",
    "InstitutionAddress",
    "InstitutionalDepartmentName",
    "StationName",
    "DeviceSerialNumber",
    "DetectorID",
    "ReferringPhysicianName",
    "PerformingPhysicianName",
    "OperatorsName",
    "StudyDescription",
    "SeriesDescription",
    "ProtocolName",
    "ImageComments",
    "RequestedProcedureDescription",
    "SoftwareVersions",
]
DATE_TAGS = ["PatientBirthDate", "StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"]
UID_TAGS = ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"]


def write_marked_hospital(directory, profile):
    write_hospital(directory, profile, seed=1, patient_count=12)
    with (directory / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    for index, row in enumerate(rows):
        patient = f"{MARKER_TEXT}{row['patient'][-4:]}"
        image = pydicom.dcmread(directory / row["file"])
        (directory / row["file"]).unlink()
        _insert_markers(image, patient, index)
        path = directory / patient / f"{MARKER_TEXT}-{index}.dcm"
        path.parent.mkdir(exist_ok=True)
        image.save_as(path)
        row |= {"file": path.relative_to(directory), "patient": patient, "date": "1937-04-23"}
        row |= {"name": MARKER_TEXT, f"notes of {MARKER_TEXT}": MARKER_TEXT}
    image.ViewPosition = MARKER_TEXT
    image.PixelData = bytes(reversed(image.PixelData))
    image.save_as(directory / f"{MARKER_TEXT}-odd-view.dcm")
    (directory / f"{MARKER_TEXT}-cut-short.dcm").write_bytes(path.read_bytes()[:3000])
    (directory / f"{MARKER_TEXT}-text.png").write_text(MARKER_TEXT)
    (directory / f"{MARKER_TEXT}-dangling.dcm").symlink_to(MARKER_TEXT)
    rows += [dict.fromkeys(rows[0], MARKER_TEXT), rows[0] | {"file": f"{MARKER_TEXT}-missing.dcm"}]
    with (directory / "labels.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return directory


def _insert_markers(image, patient, index):
    for keyword in TEXT_TAGS:
        setattr(image, keyword, patient)
    for keyword in DATE_TAGS:
        setattr(image, keyword, MARKER_DATE)
    for uid_index, keyword in enumerate(UID_TAGS, 1):
        setattr(
            image,
            keyword,
            f"{MARKER_UID}.{uid_index}.{index if uid_index > 1 else int(patient[-4:])}",
        )
    image.PatientID = patient
    image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
    image.private_block(0x0009, MARKER_TEXT, create=True).add_new(1, "LO", MARKER_TEXT)


def find_markers(data):
    """Return the `MARKERS` that occur in the bytes `data`."""
    return [marker for marker in MARKERS if marker.encode() in data]
