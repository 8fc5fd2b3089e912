"""DICOM files from real scanners and archives. Skipped if the shared data is absent."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_voi_lut

from preprocessing.io.reader import open_source
from preprocessing.pipeline import process
from preprocessing.reasons import EXCLUSIONS, Reason

DICOM_DIRECTORY = Path(__file__).parents[4] / "shared/data/dicom"
# Laterality, view position, whether the image is inverted, and its exclusion reasons.
EXPECTED = {
    "MG1_J2KI": ("L", "MLO", False, set()),
    "MG1_JPLY": ("L", "MLO", False, set()),
    "cbis-ddsm-right-cc.dcm": ("R", "", False, set()),
    "headers/MG-Im-GE-SenDS-scaled.dcm": ("L", "CC", True, {Reason.FOR_PROCESSING}),
    "headers/MG-Im-GE_Seno_1_ForPresentation.dcm": ("L", "CC", False, set()),
    "headers/MG-Im-GE_Seno_1_ForProcessing.dcm": ("L", "CC", True, {Reason.FOR_PROCESSING}),
    "headers/MG-Im-GE_Seno_2_ForPresentation.dcm": ("L", "CC", False, set()),
    "headers/MG-Im-Hologic-PropProj.dcm": ("R", "CC", False, {Reason.NOT_A_MAMMOGRAM}),
}

pytestmark = pytest.mark.skipif(not DICOM_DIRECTORY.is_dir(), reason="../shared/data is absent")


@pytest.mark.parametrize("name", EXPECTED)
def test_laterality_view_polarity_and_exclusions_are_as_expected(name):
    result = process(DICOM_DIRECTORY / name)
    exclusions = EXCLUSIONS.intersection(result.reasons)
    assert (result.header.side, result.header.view, result.inverted, exclusions) == EXPECTED[name]


def test_two_lossy_encodings_of_a_film_decode_to_similar_values():
    first, second = (
        open_source(DICOM_DIRECTORY / name).decode_pixels() for name in ("MG1_J2KI", "MG1_JPLY")
    )
    assert np.array_equal(first.voi_lut, second.voi_lut)
    assert np.abs(first.stored_values.astype(np.int16) - second.stored_values).mean() / 4095 < 0.005


def test_rle_decoding_matches_pydicom():
    path = DICOM_DIRECTORY / "cbis-ddsm-right-cc.dcm"
    assert np.array_equal(
        open_source(path).decode_pixels().stored_values, pydicom.dcmread(path).pixel_array
    )


def test_first_of_three_ge_luts_matches_pydicom():
    path = DICOM_DIRECTORY / "headers/MG-Im-GE_Seno_1_ForPresentation.dcm"
    dataset = pydicom.dcmread(path)
    white = 2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
    expected = apply_voi_lut(np.arange(4096), dataset) / white
    assert np.abs(open_source(path).decode_pixels().voi_lut / 65535 - expected).max() < 1e-4
