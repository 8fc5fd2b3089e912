"""Pixel decoding, greyscale transforms, polarity and orientation."""

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_voi_lut

from preprocessing.io.reader import open_source
from preprocessing.io.rendering import render_image
from preprocessing.pipeline import process
from preprocessing.reasons import Reason, Status
from preprocessing.settings import Settings
from preprocessing.transforms import imaging
from tests.preprocessing.mammograms import (
    LOSSLESS_SYNTAXES,
    build_dataset,
    build_lut,
    compute_mean_difference,
    generate_breast,
    quantise_image,
    write_dicom,
    write_raster,
)

VALUES = quantise_image(generate_breast())
NO_WINDOW = {"WindowCenter": None, "WindowWidth": None}


@pytest.fixture(scope="module")
def reference_result(tmp_path_factory):
    return process(write_dicom(tmp_path_factory.mktemp("plain") / "a.dcm"))


@pytest.fixture
def process_dicom(tmp_path):
    return lambda *values, **elements: process(write_dicom(tmp_path / "a", *values, **elements))


def test_model_input_preserves_display_range_and_aspect_ratio(reference_result):
    assert reference_result.status is Status.OK
    assert (reference_result.image.shape, reference_result.image.dtype) == ((256, 256), np.uint16)
    assert reference_result.image.max() / 65535 == pytest.approx(generate_breast().max(), abs=0.01)
    assert reference_result.image.any(axis=1).all()
    assert reference_result.image.any(axis=0).sum() == pytest.approx(0.6 * 256, abs=2)
    assert reference_result.measures["breast_area"] == pytest.approx((VALUES > 0).mean(), abs=0.005)
    assert reference_result.measures["mean_intensity"] == pytest.approx(
        generate_breast()[VALUES > 0].mean(), abs=0.005
    )


def test_size_setting_changes_the_image_shape_and_the_key(tmp_path):
    assert process(write_dicom(tmp_path / "a"), Settings(64)).image.shape == (64, 64)
    assert Settings(64).key != Settings().key
    with pytest.raises(ValueError, match="expected 16 to 4096"):
        Settings(0)


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_lossless_codecs_decode_signed_and_unsigned_values_identically(
    process_dicom, reference_result, syntax
):
    unsigned = process_dicom(syntax=syntax)
    signed = process_dicom(VALUES.astype(np.int16) - 2048, syntax=syntax, WindowCenter=0)
    assert unsigned.pixel_hash == reference_result.pixel_hash != signed.pixel_hash
    assert (
        compute_mean_difference(unsigned, reference_result)
        == compute_mean_difference(signed, reference_result)
        == 0
    )


def test_a_deflated_file_is_read_at_a_realistic_size(process_dicom):
    values = quantise_image(generate_breast(1280, 1024))
    result = process_dicom(values, syntax=uid.DeflatedExplicitVRLittleEndian)
    assert result.pixel_hash == process_dicom(values).pixel_hash
    assert result.mask.shape == (1024, 819)


def test_baseline_jpeg_is_read(process_dicom, reference_result):
    values = quantise_image(generate_breast(), 8)
    data = encapsulate([imagecodecs.jpeg8_encode(values, 98)])
    result = process_dicom(
        values, syntax=uid.JPEGBaseline8Bit, PixelData=data, BitsStored=8, **NO_WINDOW
    )
    assert compute_mean_difference(result, reference_result) < 0.02


def decode_file(path):
    return open_source(path).decode_pixels()


def test_lossy_overshoot_does_not_wrap_to_black(tmp_path):
    values = np.where(VALUES > 0, 1023, 0).astype(np.uint16)
    data = encapsulate([imagecodecs.jpeg8_encode(values, 50, bitspersample=12)])
    window = {"WindowCenter": 512, "WindowWidth": 1024}
    elements = {"syntax": uid.JPEGExtended12Bit, "PixelData": data, "BitsStored": 10, **window}
    pixels = decode_file(write_dicom(tmp_path / "a", values, **elements))
    assert pixels.stored_values.max() > 1023
    assert pixels.voi_lut[pixels.stored_values][values > 0].min() > 0.8 * 65535


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_sign_bit_follows_a_stream_precision_below_bits_stored(tmp_path, dtype):
    values = VALUES.astype(np.int16) - 2048
    encoded_values = values if dtype is np.int16 else values.view(dtype) & 4095
    data = encapsulate(
        [imagecodecs.jpeg2k_encode(encoded_values, codecformat="j2k", bitspersample=12)]
    )
    elements = {"syntax": uid.JPEG2000Lossless, "PixelData": data, "BitsStored": 16}
    pixels = decode_file(write_dicom(tmp_path / "a", values, WindowCenter=0, **elements))
    assert np.abs(pixels.voi_lut[pixels.stored_values] / 65535 - VALUES / 4095).max() < 0.001


@pytest.mark.parametrize(
    ("photometric", "syntax"),
    [
        ("RGB", uid.RLELossless),
        ("RGB", uid.JPEG2000Lossless),
        ("RGB", uid.HTJ2KLossless),
        ("YBR_FULL", uid.JPEGLSLossless),
        ("YBR_FULL", uid.ExplicitVRLittleEndian),
    ],
)
def test_colour_is_converted_to_greyscale_in_every_codec(tmp_path, photometric, syntax):
    grey = quantise_image(generate_breast(65, 47), 8)
    chroma = grey if photometric == "RGB" else np.full_like(grey, 128)
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": photometric, "BitsStored": 8}
    values = np.dstack([grey, chroma, chroma])
    path = write_dicom(tmp_path / "a", values, syntax=syntax, PlanarConfiguration=0, **colour)
    assert np.array_equal(decode_file(path).stored_values, grey)


def test_palette_colour_is_converted_to_greyscale(tmp_path):
    grey = quantise_image(generate_breast(), 8)
    palette = {"PhotometricInterpretation": "PALETTE COLOR", "BitsStored": 8, **NO_WINDOW}
    for colour in ("Red", "Green", "Blue"):
        palette[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{colour}PaletteColorLookupTableData"] = np.arange(256, dtype="<u2")[
            ::-1
        ].tobytes()
    assert np.array_equal(
        decode_file(write_dicom(tmp_path / "a", 255 - grey, **palette)).stored_values, grey
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda grey: cv2.imencode(".png", np.dstack([grey] * 3))[1],
        lambda grey: cv2.imencode(".tif", np.dstack([grey] * 3))[1],
        lambda grey: imagecodecs.png_encode(np.dstack([grey, np.full_like(grey, 65535)])),
        lambda grey: imagecodecs.jpeg8_encode(grey, lossless=True, bitspersample=12),
    ],
    ids=["colour PNG", "colour TIFF", "PNG with alpha", "lossless JPEG"],
)
def test_high_depth_raster_files_preserve_bit_depth(tmp_path, encode):
    (tmp_path / "a").write_bytes(encode(VALUES))
    assert np.array_equal(decode_file(tmp_path / "a").stored_values, VALUES)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32])
def test_signed_and_floating_point_raster_files_are_scaled(tmp_path, dtype):
    cv2.imwrite(tmp_path / "a.tif", VALUES.astype(dtype) - 1000)
    expected = VALUES / VALUES.max() * 65535
    assert np.abs(decode_file(tmp_path / "a.tif").stored_values - expected).max() <= 1


@pytest.mark.parametrize("shape", [(1024, 832), (1166, 766), (333, 1000), (200, 100), (2000, 1)])
def test_stripwise_downscaling_equals_whole_image_downscaling(tmp_path, shape):
    values = np.random.default_rng(0).integers(0, 4096, shape, np.uint16)
    pixels = decode_file(write_dicom(tmp_path / "a", values, VOILUTFunction="SIGMOID"))
    expected = imaging.downscale_image(pixels.build_lut(inverted=True)[values], 256)
    assert (
        np.abs(render_image(pixels, inverted=True, max_side=256) - expected.astype(int)).max() <= 1
    )


def test_colour_capture_is_read_as_greyscale(process_dicom, reference_result):
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    result = process_dicom(
        np.dstack([quantise_image(generate_breast(), 8)] * 3), BitsStored=8, **colour, **NO_WINDOW
    )
    assert compute_mean_difference(result, reference_result) < 0.002


def test_a_file_without_preamble_or_meta_header_is_read(tmp_path, reference_result):
    bare_dataset = build_dataset()
    bare_dataset.update(pydicom.dcmread(write_dicom(tmp_path / "a")))
    bare_dataset.save_as(tmp_path / "bare", implicit_vr=True, little_endian=True)
    assert process(tmp_path / "bare").pixel_hash == reference_result.pixel_hash


def test_unused_bits_are_ignored(process_dicom, reference_result):
    assert process_dicom(VALUES | 0x8000).pixel_hash == reference_result.pixel_hash
    assert process_dicom(VALUES << 4, HighBit=15).pixel_hash == reference_result.pixel_hash
    assert process_dicom(VALUES, HighBit=15).pixel_hash == reference_result.pixel_hash


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm", "jpg"])
def test_eight_bit_raster_files_are_not_rescaled(tmp_path, reference_result, suffix):
    result = process(write_raster(tmp_path / f"a.{suffix}", generate_breast()))
    assert (result.header.rows, result.header.columns) == VALUES.shape
    assert result.image.mean() == pytest.approx(reference_result.image.mean(), rel=0.04)
    assert compute_mean_difference(result, reference_result) < 0.02


def test_high_depth_images_without_a_window_are_scaled_by_quantiles(tmp_path, process_dicom):
    (tmp_path / "a.pgm").write_bytes(b"P5\n# film\n256 320\n4095\n" + VALUES.byteswap().tobytes())
    hot_pixel = VALUES.copy()
    hot_pixel[0, -1] = 60000
    expected = process_dicom(**NO_WINDOW)
    assert expected.image.max() == 65535
    for result in (
        process(tmp_path / "a.pgm"),
        process(write_raster(tmp_path / "a.png", generate_breast(), 16)),
        process(write_raster(tmp_path / "a.tif", generate_breast(), 14)),
        process_dicom(hot_pixel, BitsStored=16, **NO_WINDOW),
    ):
        assert compute_mean_difference(result, expected) < 0.001


def test_modality_transform_is_applied_before_the_window(process_dicom, reference_result):
    rescaled = process_dicom(
        VALUES * 2 + 100, BitsStored=14, RescaleSlope=0.5, RescaleIntercept=-50
    )
    lut_result = process_dicom(
        VALUES + 7, ModalityLUTSequence=[build_lut(np.arange(4096), 16, first=7)]
    )
    assert (
        compute_mean_difference(rescaled, reference_result)
        == compute_mean_difference(lut_result, reference_result)
        == 0
    )


@pytest.mark.parametrize(
    "voi",
    [
        {"WindowCenter": [1500, 100], "WindowWidth": [3000, 50]},
        {"WindowCenter": 1500, "WindowWidth": 3000, "VOILUTFunction": "LINEAR_EXACT"},
        {"WindowCenter": 1500, "WindowWidth": 1000, "VOILUTFunction": "SIGMOID"},
        {"VOILUTSequence": [build_lut(np.sqrt(np.arange(4096) * 4095), 12), build_lut([0, 1], 12)]},
    ],
)
def test_first_lut_or_window_matches_pydicom(tmp_path, process_dicom, voi):
    path = write_dicom(tmp_path / "voi", **voi)
    display_values = np.rint(apply_voi_lut(VALUES, pydicom.dcmread(path))).astype(np.uint16)
    assert compute_mean_difference(process(path), process_dicom(display_values)) < 0.001


def test_lut_output_is_scaled_by_its_own_bit_depth(process_dicom, reference_result):
    assert (
        compute_mean_difference(
            process_dicom(VOILUTSequence=[build_lut(np.linspace(0, 1023, 4096), 10)]),
            reference_result,
        )
        < 0.001
    )


def test_a_lut_of_single_bytes_is_unpacked(process_dicom, reference_result):
    table = build_lut(np.zeros(4096), 8)
    table.LUTData = (np.arange(4096) // 16).astype(np.uint8).tobytes()
    assert compute_mean_difference(process_dicom(VOILUTSequence=[table]), reference_result) < 0.002


@pytest.mark.parametrize("missing_keyword", ["LUTDescriptor", "LUTData"])
def test_incomplete_lut_falls_back_to_the_window(process_dicom, reference_result, missing_keyword):
    table = build_lut(np.zeros(4096), 12)
    del table[missing_keyword]
    assert compute_mean_difference(process_dicom(VOILUTSequence=[table]), reference_result) == 0


def test_decreasing_lut_does_not_conflict_with_the_intensity_sign(process_dicom, reference_result):
    decreasing_luts = [build_lut(np.arange(4096)[::-1], 12)]
    result = process_dicom(
        4095 - VALUES, VOILUTSequence=decreasing_luts, PixelIntensityRelationshipSign=1
    )
    assert (result.reasons, compute_mean_difference(result, reference_result)) == ((), 0)


def test_three_polarity_tags_invert_once(process_dicom, reference_result):
    result = process_dicom(
        4095 - VALUES,
        PhotometricInterpretation="MONOCHROME1",
        PresentationLUTShape="INVERSE",
        PixelIntensityRelationshipSign=1,
    )
    assert (result.inverted, result.reasons, compute_mean_difference(result, reference_result)) == (
        True,
        (),
        0,
    )


@pytest.mark.parametrize(
    ("inverted", "elements"),
    [
        (True, {}),
        (True, {"PresentationLUTShape": "INVERSE"}),
        (False, {"PhotometricInterpretation": "MONOCHROME1"}),
        (False, {"PixelIntensityRelationshipSign": 1}),
    ],
)
def test_pixels_override_polarity_tags_and_the_image_is_flagged(
    process_dicom, reference_result, inverted, elements
):
    result = process_dicom(4095 - VALUES if inverted else VALUES, **elements)
    assert (result.inverted, result.reasons) == (inverted, (Reason.TAG_CONFLICT,))
    assert compute_mean_difference(result, reference_result) == 0


def test_padding_is_black_after_inversion(process_dicom, reference_result):
    values = np.where(VALUES > 0, 4095 - VALUES, np.arange(256) % 4).astype(np.uint16)
    padding = {"PixelPaddingValue": 3, "PixelPaddingRangeLimit": 0}
    result = process_dicom(values, PhotometricInterpretation="MONOCHROME1", **padding)
    assert (result.reasons, compute_mean_difference(result, reference_result)) == ((), 0)


@pytest.mark.parametrize(
    ("directions", "values", "flipped"),
    [
        (["A", "FR"], VALUES, False),
        (["P", "FL"], VALUES[:, ::-1], True),
        (["A", "H"], VALUES[::-1], False),
        (["P", "HL"], VALUES[::-1, ::-1], True),
        (["F", "A"], VALUES.T, False),
        (["H", "A"], VALUES[::-1].T, False),
        (["F", "P"], VALUES[:, ::-1].T, True),
        (["CC"], VALUES[:, ::-1], True),
        (None, VALUES, False),
    ],
)
def test_orientation_depends_on_the_orientation_tag_not_laterality(
    process_dicom, reference_result, directions, values, flipped
):
    result = process_dicom(values, PatientOrientation=directions, ImageLaterality="R")
    assert (result.flipped, result.reasons) == (flipped, ())
    assert result.mask.shape == values.shape
    assert compute_mean_difference(result, reference_result) < 0.001


def test_pixels_override_the_orientation_tag_and_the_image_is_flagged(
    process_dicom, reference_result
):
    result = process_dicom(PatientOrientation=["P", "F"])
    assert (result.reasons, compute_mean_difference(result, reference_result)) == (
        (Reason.TAG_CONFLICT,),
        0,
    )


@pytest.mark.parametrize("transform", [np.fliplr, np.transpose, lambda image: 1 - image])
def test_raster_orientation_and_polarity_are_inferred_from_pixels(
    tmp_path, reference_result, transform
):
    result = process(write_raster(tmp_path / "a.png", transform(generate_breast())))
    assert result.status is Status.OK
    assert compute_mean_difference(result, reference_result) < 0.002


def test_non_square_pixels_preserve_the_physical_aspect_ratio(process_dicom, reference_result):
    result = process_dicom(np.repeat(VALUES, 2, axis=0), PixelSpacing=[0.1, 0.2])
    assert compute_mean_difference(result, reference_result) < 0.005
