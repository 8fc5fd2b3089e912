"""Decode DICOM Pixel Data to stored values."""

from io import BytesIO
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_fragments, parse_basic_offsets
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, pixel_array

from preprocessing.io import greyscale, streams, tags
from preprocessing.io.container import PixelData
from preprocessing.io.source import (
    StoredValues,
    UnreadableError,
    build_damaged_error,
    build_unsupported_error,
)
from preprocessing.io.streams import Coding

_JPEG = (Coding.JPEG_LOSSY, Coding.JPEG_LOSSLESS)
_JPEG_2000 = (Coding.JPEG_2000, Coding.HTJ2K)
_CODINGS_BY_SYNTAX: dict[str, tuple[Coding, ...]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, _JPEG),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, (Coding.JPEG_LS,)),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, _JPEG_2000),
}


def decode_pixel_data(dataset: Dataset, pixel_data: PixelData) -> tuple[StoredValues, int]:
    """Return the single frame in `pixel_data` as unsigned stored values, and their bit depth."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if pixel_data.is_float:
        raise build_unsupported_error("Floating-point pixel data")
    if syntax not in (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_CODINGS_BY_SYNTAX):
        raise build_unsupported_error("The file's transfer syntax (compression)")
    if not all(
        tags.get_number(dataset, keyword) for keyword in ("Rows", "Columns", "BitsAllocated")
    ):
        raise build_damaged_error("The header has no valid Rows, Columns or Bits Allocated")
    bit_depth = min(int(tags.get_number(dataset, "BitsStored") or 64), dataset.BitsAllocated)
    if not 2 <= bit_depth <= 16:
        raise build_unsupported_error(f"An image of {bit_depth} bits per pixel")
    if _get_samples_per_pixel(dataset) not in (1, 3, 4):
        raise build_unsupported_error("An image whose Samples per Pixel is not 1, 3 or 4")
    if (pixel_data.length is None) == (syntax in uid.UncompressedTransferSyntaxes):
        raise _build_syntax_mismatch_error()

    photometric = tags.get_code(dataset, "PhotometricInterpretation")
    is_ybr = photometric.startswith(("YBR_FULL", "YBR_PARTIAL"))
    if syntax in _CODINGS_BY_SYNTAX:
        stream = _read_stream(dataset, pixel_data, _CODINGS_BY_SYNTAX[syntax])
        frame = stream.decode_frame(rgb=photometric == "RGB")
        is_ybr &= stream.coding is not Coding.JPEG_LOSSY  # The lossy JPEG decoder outputs RGB.
        frame = _align_bits(dataset, frame, bit_depth)
        bit_depth = _resolve_bit_depth(dataset, stream, frame, bit_depth)
    else:
        frame = _align_bits(dataset, _decode_native_or_rle_frame(dataset, pixel_data), bit_depth)
    if photometric == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**bit_depth, dtype=frame.dtype)[None], dataset)
        frame = greyscale.compute_luminance(palette)[0][frame & 2**bit_depth - 1]
        bit_depth = 8 * frame.itemsize
    elif frame.ndim == 3:
        frame = frame[..., 0] if is_ybr else greyscale.compute_luminance(frame)
    return _mask_stored_bits(frame, bit_depth), bit_depth


def _mask_stored_bits(frame: NDArray[Any], bit_depth: int) -> StoredValues:
    """Return `frame` as unsigned integers, masked to the low `bit_depth` bits.

    Codecs differ in sign extension, and unused bits may contain overlays (PS3.5 8.1.1).
    """
    unsigned = frame.view(f"u{frame.itemsize}")
    stored_values: StoredValues = np.require(
        unsigned, np.uint8 if bit_depth <= 8 else np.uint16, ["C", "A", "W"]
    )
    stored_values &= 2**bit_depth - 1
    return stored_values


def _align_bits(dataset: Dataset, frame: NDArray[Any], bit_depth: int) -> NDArray[Any]:
    """Shift `frame` right if its bits are stored at the top of each word, as in old files.

    High Bit may be incorrect, so a frame that already fits in `bit_depth` bits is not shifted.
    """
    unused_bit_count = int(tags.get_number(dataset, "HighBit") or 0) + 1 - bit_depth
    if not 0 < unused_bit_count <= 8 * frame.itemsize - bit_depth:
        return frame
    is_sign_extended = _is_signed(dataset) and _is_within_bit_depth(
        frame.view(f"i{frame.itemsize}"), bit_depth
    )
    return (
        frame
        if is_sign_extended or _is_within_bit_depth(frame, bit_depth)
        else frame >> unused_bit_count
    )


def _resolve_bit_depth(
    dataset: Dataset, stream: streams.Stream, frame: NDArray[Any], bit_depth: int
) -> int:
    """Return `bit_depth` (Bits Stored), unless the precision of `stream` contradicts it."""
    if stream.coding is Coding.JPEG_LOSSLESS or stream.precision == bit_depth:
        return bit_depth
    if stream.precision < bit_depth:  # The sign is in the stream's top bit.
        return stream.precision if _is_signed(dataset) and frame.dtype.kind == "u" else bit_depth
    # Lossy coding overshoots, and masking the top bits would wrap white to black.
    is_lossless = dataset.file_meta.TransferSyntaxUID == uid.JPEGLSLossless
    return (
        bit_depth
        if is_lossless or _is_within_bit_depth(frame, bit_depth)
        else min(stream.precision, 16)
    )


def _is_within_bit_depth(frame: NDArray[Any], bit_depth: int) -> bool:
    min_value = -(2 ** (bit_depth - 1)) if frame.dtype.kind == "i" else 0
    return min_value <= int(frame.min()) and int(frame.max()) < min_value + 2**bit_depth


def _read_stream(
    dataset: Dataset, pixel_data: PixelData, codings: tuple[Coding, ...]
) -> streams.Stream:
    stream = streams.parse_stream(_read_fragments(dataset, pixel_data))
    if stream is None or stream.coding not in codings:
        raise _build_syntax_mismatch_error()
    if (stream.rows, stream.columns) != (dataset.Rows, dataset.Columns) or stream.samples > 4:
        raise _build_size_mismatch_error()
    return stream


def _read_fragments(dataset: Dataset, pixel_data: PixelData) -> bytes:
    """Return the concatenated fragments of the single frame in `pixel_data` (PS3.5 A.4).

    The read is limited to about twice the uncompressed size, which no codec exceeds.
    """
    uncompressed_size = 2 * dataset.Rows * dataset.Columns * _get_samples_per_pixel(dataset)
    buffer = BytesIO(pixel_data.read_bytes(2 * uncompressed_size + 2**20).data)
    parse_basic_offsets(buffer)
    return b"".join(generate_fragments(buffer))


def _decode_native_or_rle_frame(dataset: Dataset, pixel_data: PixelData) -> NDArray[Any]:
    """Decode uncompressed or RLE `pixel_data`, in native byte order."""
    if dataset.BitsAllocated not in (8, 16, 32):
        raise build_unsupported_error(f"Pixel data with Bits Allocated {dataset.BitsAllocated}")
    if _get_samples_per_pixel(dataset) > 1:
        return _decode_colour_frame(dataset, pixel_data)
    shape, bytes_per_pixel = (dataset.Rows, dataset.Columns), dataset.BitsAllocated // 8
    expected_size = shape[0] * shape[1] * bytes_per_pixel
    if pixel_data.length is None:
        return _decode_rle_frame(_read_fragments(dataset, pixel_data), shape, bytes_per_pixel)
    content = _read_native_bytes(dataset, pixel_data, expected_size)
    if dataset.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian:
        # 8-bit samples written as 16-bit words are swapped in pairs.
        content.view(f"u{max(bytes_per_pixel, 2 if pixel_data.vr == 'OW' else 1)}").byteswap(
            inplace=True
        )
    return content[:expected_size].view(f"<u{bytes_per_pixel}").reshape(shape)


def _read_native_bytes(
    dataset: Dataset, pixel_data: PixelData, expected_size: int
) -> NDArray[np.uint8]:
    # Extra bytes are padding, unless they fill a row or column: the image would be sheared.
    line_size = max(2, expected_size // max(dataset.Rows, dataset.Columns))
    if (
        pixel_data.length is None
        or not expected_size <= pixel_data.length < expected_size + line_size
    ):
        raise _build_size_mismatch_error()
    content = pixel_data.read_bytes(pixel_data.length)
    if len(content) < expected_size:
        raise build_damaged_error("The pixel data is truncated")
    return content


def _decode_rle_frame(content: bytes, shape: tuple[int, int], bytes_per_pixel: int) -> NDArray[Any]:
    """Decode RLE `content`: one PackBits segment per byte of a pixel, MSB first (PS3.5 G)."""
    segment_count, *segment_offsets = np.frombuffer(content, "<u4", bytes_per_pixel + 1).tolist()
    if segment_count != bytes_per_pixel:
        raise _build_syntax_mismatch_error()
    frame = np.empty(shape, f"<u{bytes_per_pixel}")
    planes = frame.reshape(-1, 1).view(np.uint8).T[::-1]
    output_buffer = bytearray(frame.size + max(2, min(shape)) - 1)  # Encoders may pad a segment.
    for plane, start, end in zip(
        planes, segment_offsets, [*segment_offsets[1:], len(content)], strict=True
    ):
        try:
            decoded = imagecodecs.packbits_decode(content[start:end], out=output_buffer)
        except imagecodecs.PackbitsError as error:
            raise build_damaged_error(
                "An RLE segment is truncated or exceeds the frame size"
            ) from error
        if len(decoded) < frame.size:
            raise build_damaged_error("The compressed pixel data is truncated")
        plane[:] = np.frombuffer(decoded, np.uint8, frame.size)
    return frame


def _decode_colour_frame(dataset: Dataset, pixel_data: PixelData) -> NDArray[Any]:
    """Decode colour `pixel_data` with pydicom, which supports every colour layout."""
    if pixel_data.length is None:
        content = encapsulate([_read_fragments(dataset, pixel_data)])
    else:
        content = _read_native_bytes(dataset, pixel_data, get_expected_length(dataset)).tobytes()
    dataset.add_new("PixelData", pixel_data.vr or "OW", content)
    dataset.setdefault("PlanarConfiguration", 0)
    frame = pixel_array(dataset, raw=True)
    del dataset.PixelData
    return frame.astype(frame.dtype.newbyteorder("="), copy=False)


def _get_samples_per_pixel(dataset: Dataset) -> int:
    return int(tags.get_number(dataset, "SamplesPerPixel") or 1)


def _is_signed(dataset: Dataset) -> bool:
    return tags.get_number(dataset, "PixelRepresentation") == 1


def _build_syntax_mismatch_error() -> UnreadableError:
    return build_damaged_error("The pixel data does not match the header's transfer syntax")


def _build_size_mismatch_error() -> UnreadableError:
    return build_damaged_error("The pixel data is truncated, or its size does not match the header")
