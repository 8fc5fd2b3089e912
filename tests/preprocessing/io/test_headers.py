"""Header parsing, and the reason codes derived from the header."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from preprocessing.header import Header
from preprocessing.pipeline import process
from preprocessing.reasons import Reason, Status
from tests.preprocessing.mammograms import (
    build_dataset,
    generate_breast,
    quantise_image,
    write_dicom,
    write_raster,
)


def build_view_elements(code, modifier=None):
    modifiers = modifier and [build_dataset(CodeValue=modifier)]
    return {"ViewCodeSequence": [build_dataset(CodeValue=code, ViewModifierCodeSequence=modifiers)]}


def test_header_fields_are_parsed(tmp_path):
    path = write_dicom(
        tmp_path / "a",
        PatientID="007",
        StudyInstanceUID="1.2",
        AccessionNumber="A1",
        StudyDate="20240229",
        ImageLaterality="R",
        Laterality="L",
        Manufacturer="Maker",
        ManufacturerModelName="One",
        ViewPosition="CC",
        **build_view_elements("R-10226"),
    )
    expected = Header(
        "007", "1.2", "A1", "20240229", "1.2.3.4", "R", "MLO", "Maker", "One", 320, 256
    )
    assert process(path).header == expected


@pytest.mark.parametrize(
    ("elements", "spacing"),
    [
        ({"PixelSpacing": [0.1, 0.2], "ImagerPixelSpacing": [1, 1]}, (0.1, 0.2)),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.2, 0.4]}, (0.1, 0.2)),
        ({"NominalScannedPixelSpacing": [0.1, 0.1]}, (0.05, 0.05)),
        ({}, None),
    ],
)
def test_spacing_is_corrected_for_magnification_once(tmp_path, elements, spacing):
    path = write_dicom(tmp_path / "a", EstimatedRadiographicMagnificationFactor=2, **elements)
    assert process(path).header.spacing == spacing


def test_aspect_ratio_is_used_when_spacing_is_missing(tmp_path):
    header = process(write_dicom(tmp_path / "a", PixelAspectRatio=[1, 2])).header
    assert (header.spacing, header.pixel_shape) == (None, (1, 2))


@pytest.mark.parametrize(
    ("elements", "reason"),
    [
        ({"BreastImplantPresent": "YES"}, Reason.IMPLANT),
        (build_view_elements("R-10242", "R-102D5"), Reason.IMPLANT),
        ({"ViewPosition": "LMLOID"}, Reason.IMPLANT),
        ({"ViewPosition": "LMO"}, Reason.SPECIAL_VIEW),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "SPECIMEN"]}, Reason.NOT_A_MAMMOGRAM),
        (
            {"Modality": "CR", "AnatomicRegionSequence": [build_dataset(CodeValue="T-D3000")]},
            Reason.NOT_A_MAMMOGRAM,
        ),
        ({"PresentationIntentType": "FOR PROCESSING"}, Reason.FOR_PROCESSING),
        ({"SOPClassUID": "1.2.840.10008.5.1.4.1.1.1.2.1"}, Reason.FOR_PROCESSING),
        (build_view_elements("399162004", "399055006"), Reason.SPECIAL_VIEW),
        (build_view_elements("399162004", "R-102D6"), Reason.SPECIAL_VIEW),
        (build_view_elements("399192008"), Reason.SPECIAL_VIEW),
        ({"ViewPosition": "ML"}, Reason.SPECIAL_VIEW),
        ({"PaddleDescription": "10cm mag"}, Reason.SPECIAL_VIEW),
        ({"Modality": "US"}, Reason.NOT_A_MAMMOGRAM),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, Reason.NOT_A_MAMMOGRAM),
        ({"BodyPartExamined": "CHEST"}, Reason.NOT_A_MAMMOGRAM),
        (build_view_elements("G-8310"), Reason.NOT_A_MAMMOGRAM),
        ({"QualityControlImage": "YES"}, Reason.NOT_A_MAMMOGRAM),
        ({"ImageType": ["DERIVED", "PRIMARY", "", "GENERATED_2D"]}, Reason.NOT_A_MAMMOGRAM),
        ({"ImageType": ["DERIVED", "PRIMARY", "", "RECOMBINED"]}, Reason.CONTRAST_ENHANCED),
        ({"ConversionType": "DF"}, Reason.SCANNED_FILM),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, Reason.SCANNED_FILM),
    ],
)
def test_header_determines_the_reason_and_the_image_is_still_decoded(tmp_path, elements, reason):
    result = process(write_dicom(tmp_path / "a", **elements))
    assert result.reasons == (reason,)
    assert result.image.any()


@pytest.mark.parametrize(
    "elements",
    [
        {"Modality": None},
        {"Modality": "CR", "ImageType": ["DERIVED", "SECONDARY"]},
        {"ViewPosition": "RMLO"},
        {"BodyPartExamined": "UNKNOWN"},
        {"Modality": "CR", "AnatomicRegionSequence": [build_dataset(CodeValue="T-04000")]},
        {"ViewPosition": "UNKNOWN"},
        {"PaddleDescription": "24x29 IMAGING"},
        {"BreastImplantPresent": "NO", "NumberOfFrames": 1},
    ],
)
def test_common_header_variations_produce_no_reason_code(tmp_path, elements):
    assert process(write_dicom(tmp_path / "a", **elements)).reasons == ()


@pytest.mark.parametrize(
    "elements", [{"NumberOfFrames": 40}, {"Modality": "SR", "PixelData": None}]
)
def test_multi_frame_images_and_reports_are_excluded_without_decoding(tmp_path, elements):
    result = process(write_dicom(tmp_path / "a", **elements))
    assert (result.reasons, result.image) == ((Reason.NOT_A_MAMMOGRAM,), None)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.dictionaries(st.integers(128, 560), st.integers(0, 255), max_size=4))
def test_corrupted_header_produces_an_image_or_an_exclusion(tmp_path_factory, changes):
    path = write_dicom(
        tmp_path_factory.getbasetemp() / "corrupted", quantise_image(generate_breast(64, 48))
    )
    content = bytearray(path.read_bytes())
    for offset, byte in changes.items():
        content[offset] = byte
    path.write_bytes(content)
    result = process(path)
    assert result.image is not None or result.status is Status.EXCLUDED


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 9), st.sampled_from([0, 0.05, 0.6]))
def test_measures_are_finite_for_any_pattern_and_shape(
    tmp_path_factory, rows, columns, block_count, threshold
):
    intensities = np.random.default_rng(rows).random((block_count, block_count))
    pattern = intensities[
        np.ix_(np.arange(rows) * block_count // rows, np.arange(columns) * block_count // columns)
    ]
    path = write_raster(tmp_path_factory.getbasetemp() / "a.pgm", pattern * (pattern > threshold))
    result = process(path)
    assert (result.image.shape, result.mask.shape) == ((256, 256), (rows, columns))
    assert all(0 <= measure <= 1 for measure in result.measures.values())
