"""An unreadable file is reported with its cause, in bounded time and memory."""

import os
import struct
import tracemalloc
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from preprocessing.io import container
from preprocessing.io.reader import open_source
from preprocessing.pipeline import process
from preprocessing.reasons import Status, Unreadable
from tests.preprocessing.mammograms import (
    ENCODERS,
    LOSSLESS_SYNTAXES,
    generate_breast,
    quantise_image,
    write_dicom,
    write_raster,
)

VALUES = quantise_image(generate_breast())
STREAMS = {syntax: bytes(encode(VALUES)) for syntax, encode in ENCODERS.items()} | {
    uid.JPEGBaseline8Bit: imagecodecs.jpeg8_encode(quantise_image(generate_breast(), 8)),
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_encode(VALUES, bitspersample=12),
}
J2K = encapsulate([STREAMS[uid.JPEG2000Lossless]])


def get_syntax_keyword(syntax):
    return syntax.keyword


def truncate_file(path, fraction):
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return path


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ({"PixelData": None}, Unreadable.NO_PIXELS),
        ({"Rows": None}, Unreadable.DAMAGED),
        ({"Rows": 400}, Unreadable.DAMAGED),
        ({"Columns": 255}, Unreadable.DAMAGED),
        ({"BitsAllocated": 8}, Unreadable.DAMAGED),
        ({"Rows": 400, "syntax": uid.JPEGLSLossless}, Unreadable.DAMAGED),
        ({"syntax": uid.JPEGLosslessSV1, "PixelData": J2K}, Unreadable.DAMAGED),
        ({"Rows": 60000, "Columns": 60000}, Unreadable.TOO_LARGE),
        ({"BitsAllocated": 12}, Unreadable.UNSUPPORTED),
        ({"PixelData": None, "FloatPixelData": bytes(4)}, Unreadable.UNSUPPORTED),
        ({"syntax": uid.MPEG2MPML, "PixelData": encapsulate([b"film"])}, Unreadable.UNSUPPORTED),
    ],
)
def test_unreadable_dicom_result_includes_header_and_cause(tmp_path, elements, cause):
    result = process(write_dicom(tmp_path / "a", PatientID="007", **elements))
    assert (result.unreadable, result.status) == (cause, Status.EXCLUDED)
    assert (result.header.patient_id, result.pixel_hash, result.image) == ("007", "", None)


@pytest.mark.parametrize(
    ("actual", "declared"),
    [(uid.RLELossless, uid.ExplicitVRLittleEndian), (uid.ExplicitVRLittleEndian, uid.RLELossless)],
)
def test_mismatched_transfer_syntax_is_reported(tmp_path, actual, declared):
    path = write_dicom(tmp_path / "a", syntax=actual)
    path.write_bytes(path.read_bytes().replace(actual.encode(), declared.encode()))
    assert "transfer syntax" in process(path).findings[0].detail


@pytest.mark.parametrize("fraction", [0.1, 0.5, 0.99])
@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=get_syntax_keyword)
def test_truncated_dicom_file_is_damaged(tmp_path, syntax, fraction):
    result = process(truncate_file(write_dicom(tmp_path / "a", syntax=syntax), fraction))
    assert result.unreadable is Unreadable.DAMAGED
    assert "truncated" in result.findings[0].detail


@pytest.mark.parametrize("suffix_bytes", [b"", b"\xff\xd9"], ids=["open", "closed"])
@pytest.mark.parametrize("syntax", [*STREAMS, uid.RLELossless], ids=get_syntax_keyword)
def test_truncated_codestream_in_a_complete_file_is_damaged(tmp_path, syntax, suffix_bytes):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", syntax=uid.RLELossless))
    stream = STREAMS.get(syntax) or get_frame(dataset.PixelData, 0)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([stream[: len(stream) // 2] + suffix_bytes])
    dataset.save_as(tmp_path / "a")
    assert process(tmp_path / "a").unreadable is Unreadable.DAMAGED


@pytest.mark.parametrize("syntax", STREAMS, ids=get_syntax_keyword)
def test_padding_after_a_codestream_is_ignored(tmp_path, syntax):
    data = encapsulate([STREAMS[syntax] + bytes(100)])
    assert process(write_dicom(tmp_path / "a", syntax=syntax, PixelData=data)).unreadable is None


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.98])
@pytest.mark.parametrize(
    ("suffix", "bits"),
    [("jpg", 8), *((suffix, bits) for suffix in ("png", "tif", "pgm") for bits in (8, 16))],
)
def test_truncated_raster_file_is_damaged(tmp_path, suffix, bits, fraction):
    path = write_raster(tmp_path / f"a.{suffix}", generate_breast(), bits)
    assert process(truncate_file(path, fraction)).unreadable is Unreadable.DAMAGED


def test_tiff_without_its_image_file_directory_is_damaged(tmp_path):
    Image.fromarray(VALUES).save(tmp_path / "a.tif", compression="tiff_lzw")
    assert process(truncate_file(tmp_path / "a.tif", 0.5)).unreadable is Unreadable.DAMAGED


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path: None, Unreadable.NO_ACCESS),
        (lambda path: path.symlink_to(path), Unreadable.NO_ACCESS),
        (os.mkfifo, Unreadable.NOT_AN_IMAGE),
        (Path.touch, Unreadable.NOT_AN_IMAGE),
        (lambda path: path.write_text("a shopping list"), Unreadable.NOT_AN_IMAGE),
    ],
)
def test_missing_and_non_image_files_report_the_cause(tmp_path, create_file, cause):
    create_file(tmp_path / "a.dcm")
    assert process(tmp_path / "a.dcm").unreadable is cause


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read any file")
def test_permission_error_is_reported(tmp_path):
    write_dicom(tmp_path / "a").chmod(0)
    assert "Permission denied" in process(tmp_path / "a").findings[0].detail


def write_deflate_bomb(path, tag):
    """Write a small file to `path` whose element `tag` inflates to 1.5 GB."""
    write_dicom(path, syntax=uid.DeflatedExplicitVRLittleEndian, PixelData=None)
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    content = path.read_bytes()
    header = zlib.decompress(content[start:], -15) + struct.pack("<2H4sI", *tag, b"OB", 1500 << 20)
    deflater = zlib.compressobj(wbits=-15)
    compressed_header, compressed_megabyte = (
        deflater.compress(part) + deflater.flush(zlib.Z_FULL_FLUSH)
        for part in (header, bytes(2**20))
    )
    path.write_bytes(
        content[:start] + compressed_header + compressed_megabyte * 1500 + deflater.flush()
    )


def write_oversized_stream(path, syntax):
    """Write a DICOM file to `path` whose codestream declares a far larger size than its header."""
    is_j2k = syntax in uid.JPEG2000TransferSyntaxes
    layout, size = (">2I", (256, 320)) if is_j2k else (">2H", (320, 256))
    stream = STREAMS[syntax].replace(struct.pack(layout, *size), struct.pack(layout, 60000, 60000))
    write_dicom(path, syntax=syntax, PixelData=encapsulate([stream]))


def write_oversized_png(path, length):
    content = imagecodecs.png_encode(VALUES)
    chunk = b"IHDR" + struct.pack(">2I", length, length) + content[24:29]
    path.write_bytes(content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:])


def write_oversized_tiff(path):
    Image.fromarray(VALUES).save(path, "TIFF", compression="tiff_deflate")
    content = path.read_bytes()
    for tag, length in ((256, 256), (257, 320)):
        old, new = (struct.pack("<2HIH", tag, 3, 1, value) for value in (length, 10000))
        content = content.replace(old, new)
    path.write_bytes(content)


def write_dicom_with_trailing_zeros(path, **elements):
    os.truncate(write_dicom(path, **elements), 3 * 10**9)


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path: write_deflate_bomb(path, (0x7FE0, 0x10)), Unreadable.TOO_LARGE),
        (lambda path: write_deflate_bomb(path, (0x29, 0x1010)), Unreadable.TOO_LARGE),
        (lambda path: write_oversized_stream(path, uid.JPEG2000Lossless), Unreadable.DAMAGED),
        (lambda path: write_oversized_stream(path, uid.JPEGLosslessSV1), Unreadable.DAMAGED),
        (lambda path: write_oversized_png(path, 10000), Unreadable.TOO_LARGE),
        (lambda path: write_oversized_png(path, 100000), Unreadable.TOO_LARGE),
        (write_oversized_tiff, Unreadable.TOO_LARGE),
        (lambda path: path.write_bytes(b"P5 50000 50000 255\n"), Unreadable.TOO_LARGE),
        (write_dicom_with_trailing_zeros, Unreadable.TOO_LARGE),
    ],
)
def test_oversized_image_is_rejected_in_bounded_memory(tmp_path, create_file, cause):
    create_file(tmp_path / "a")
    tracemalloc.start()
    try:
        result = process(tmp_path / "a")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (result.unreadable, peak < 100e6) == (cause, True)


def test_header_with_trailing_zeros_exceeds_the_read_limit(tmp_path):
    write_dicom_with_trailing_zeros(tmp_path / "a", PixelData=None)
    assert " reads;" in process(tmp_path / "a").findings[0].detail


def test_deflated_pixel_data_may_exceed_the_header_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_HEADER_BYTES", 10_000)
    path = write_dicom(tmp_path / "a", syntax=uid.DeflatedExplicitVRLittleEndian)
    assert np.array_equal(open_source(path).decode_pixels().stored_values, VALUES)
