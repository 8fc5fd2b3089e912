"""The model input is the same for every valid DICOM encoding of an image."""

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from preprocessing.pipeline import process
from tests.preprocessing.mammograms import (
    LOSSLESS_SYNTAXES,
    build_lut,
    compute_mean_difference,
    generate_breast,
    quantise_image,
    write_dicom,
)

# Excludes 0 and 1, which a sigmoid never reaches. Odd dimensions make codecs pad.
DISPLAY_VALUES = 0.02 + 0.96 * generate_breast(255, 201)
AIR_MASK = generate_breast(255, 201) == 0
NATIVE_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
TRANSFORMS_BY_ORIENTATION = {
    ("A", "F"): lambda image: image,
    ("P", "FL"): np.fliplr,
    ("A", "HR"): np.flipud,
    ("P", "H"): np.flip,
    ("F", "A"): np.transpose,
    ("H", "A"): lambda image: np.flipud(image).T,
    ("FR", "P"): lambda image: np.fliplr(image).T,
    ("H", "P"): lambda image: np.flip(image).T,
}


def invert_voi(voi_type, display_values, low, span, byte_order):
    """Return the relative stored values that `voi_type` maps to `display_values`, and its tags."""

    def build_window(centre, width):
        return {
            "WindowCenter": [centre, low],
            "WindowWidth": [width, 7],
            "VOILUTFunction": voi_type,
        }

    match voi_type:
        case "LINEAR":
            return display_values, build_window(low + span / 2 + 0.5, span + 1)
        case "LINEAR_EXACT":
            return display_values, build_window(low + span / 2, span)
        case "SIGMOID":
            return 0.5 + np.log(display_values / (1 - display_values)) / 8, build_window(
                low + span / 2, span / 2
            )
    curve = np.linspace(0, 1, span + 1) ** 1.2 * (2**voi_type - 1)
    tables = [
        build_lut(curve, voi_type, low, byte_order),
        build_lut([0, 1], voi_type, 0, byte_order),
    ]
    return display_values ** (1 / 1.2), {
        "VOILUTSequence": tables,
        "WindowCenter": 5,
        "WindowWidth": 3,
    }


@st.composite
def draw_encoding(draw):
    """Draw stored values, their DICOM elements, and whether the air is padding."""
    syntax = draw(st.sampled_from(LOSSLESS_SYNTAXES))
    byte_order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
    bits = draw(st.sampled_from([8, 10, 12, 14, 16]))
    signed, inverted, padded = draw(st.tuples(st.booleans(), st.booleans(), st.booleans()))
    directions = draw(st.sampled_from(list(TRANSFORMS_BY_ORIENTATION)))
    min_stored = -(2 ** (bits - 1)) if signed else 0
    span = 2**bits - 4  # Three values are reserved for padding.
    elements = {
        "syntax": syntax,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PhotometricInterpretation": "MONOCHROME1" if inverted else "MONOCHROME2",
        "PatientOrientation": list(directions),
        "ImageLaterality": draw(st.sampled_from("LR")),
        draw(st.sampled_from(["PixelSpacing", "ImagerPixelSpacing"])): [0.1, 0.1],
    }
    if draw(st.booleans()):
        elements["PresentationLUTShape"] = "INVERSE" if inverted else "IDENTITY"

    low, is_decreasing = min_stored, False
    match draw(st.sampled_from(["none", "intercept", "slope", "lut"])):
        case "intercept":
            low = -100
            elements |= {"RescaleSlope": 1, "RescaleIntercept": low - min_stored}
        case "slope":
            low, is_decreasing = 0, True
            elements |= {"RescaleSlope": -1, "RescaleIntercept": min_stored + span}
        case "lut":
            low, is_decreasing = 2, True
            elements["ModalityLUTSequence"] = [
                build_lut(np.arange(span, -1, -1) + 2, 16, min_stored, byte_order)
            ]
    voi_type = draw(st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID", 10, 12, 16]))
    fractions, voi = invert_voi(
        voi_type, 1 - DISPLAY_VALUES if inverted else DISPLAY_VALUES, low, span, byte_order
    )
    values = min_stored + np.rint(span * (1 - fractions if is_decreasing else fractions))
    if padded:
        values[AIR_MASK] = min_stored + span + 1 + np.arange(AIR_MASK.sum()) % 3
        padding_limits = {"PixelPaddingValue": span + 3, "PixelPaddingRangeLimit": span + 1}
        elements |= {keyword: min_stored + limit for keyword, limit in padding_limits.items()}

    values = TRANSFORMS_BY_ORIENTATION[directions](values).astype(
        f"{'i' if signed else 'u'}{1 if bits == 8 else 2}"
    )
    if draw(st.booleans()):  # Pixels twice as wide as they are high.
        values = np.repeat(values, 2, axis=0)
        elements |= {keyword: [0.05, 0.1] for keyword in elements if keyword.endswith("Spacing")}
    return values, elements | voi, padded


def remove_file_part(path, part):
    if part == "preamble":
        path.write_bytes(path.read_bytes()[128:])
    elif part == "prefix":
        path.write_bytes(path.read_bytes()[132:])
    elif part == "meta":
        meta = pydicom.dcmread(path).file_meta
        if meta.TransferSyntaxUID in NATIVE_SYNTAXES:
            path.write_bytes(path.read_bytes()[144 + meta.FileMetaInformationGroupLength :])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """Return reference results, keyed by whether the air is padding and therefore 0."""
    path = tmp_path_factory.mktemp("plain") / "a.dcm"
    return {
        padded: process(
            write_dicom(path, quantise_image(np.where(AIR_MASK & padded, 0, DISPLAY_VALUES)))
        )
        for padded in (False, True)
    }


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(draw_encoding(), st.sampled_from(["nothing", "preamble", "prefix", "meta"]))
def test_model_input_does_not_depend_on_the_encoding(
    tmp_path_factory, expected, encoding, missing_part
):
    values, elements, padded = encoding
    path = write_dicom(tmp_path_factory.getbasetemp() / "IM0001", values, **elements)
    remove_file_part(path, missing_part)
    result = process(path)
    assert result.reasons == expected[padded].reasons
    assert compute_mean_difference(result, expected[padded]) < 0.005
