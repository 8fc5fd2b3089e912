"""Read PNG, JPEG, TIFF and PGM files, whose only header fields are rows and columns."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from preprocessing.arrays import WHITE
from preprocessing.header import Header
from preprocessing.io import greyscale, streams
from preprocessing.io.source import (
    MAX_PIXELS,
    Pixels,
    Source,
    StoredValues,
    build_damaged_error,
    build_too_large_error,
    build_unsupported_error,
    validate_size,
)
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason

_FORMATS = ("PNG", "TIFF", "PPM")
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|P[1-6]\s")
# Captures the width, the height and the maximum value.
_PGM_HEADER = re.compile(rb"P5(?:(?:\s|#[^\n]*\n)+(\d+)){3}\s")
_PNG_BIT_DEPTH_OFFSET = 24  # The offset of the bit depth in the file.
_STRIP_ROWS = 128  # Rows converted at a time.


def has_raster_signature(prefix: bytes) -> bool:
    return bool(_SIGNATURE.match(prefix))


def open_raster(path: Path, prefix: bytes) -> Source:
    validate_size(Header(), path.stat().st_size)
    if prefix.startswith(streams.JPEG_SIGNATURE):
        return _open_jpeg(path)
    try:
        with Image.open(path, formats=_FORMATS) as image:
            header = Header(rows=image.height, columns=image.width)
            is_multi_frame = _is_multi_frame(image)
    except UnidentifiedImageError as error:
        raise build_damaged_error(
            "The image header is truncated or has an unsupported format"
        ) from error
    if is_multi_frame:
        return Source(
            header, None, (QualityIssue(Reason.NOT_A_MAMMOGRAM, "It has several frames."),)
        )
    return Source(header, partial(_decode_pixels, path, prefix, header))


def _open_jpeg(path: Path) -> Source:
    """Open the JPEG at `path` without Pillow, which supports neither 12-bit nor lossless JPEG."""
    stream = streams.parse_stream(path.read_bytes())
    if stream is None or stream.samples not in (1, 3):
        raise build_unsupported_error("The file's JPEG coding process")
    header = Header(rows=stream.rows, columns=stream.columns)

    def decode_pixels() -> Pixels:
        validate_size(header, len(stream.content))
        return _build_pixels(stream.decode_frame())

    return Source(header, decode_pixels)


def _is_multi_frame(image: Image.Image) -> bool:
    """Return whether `image` has several frames. A TIFF page of another size is a thumbnail."""
    if image.format != "TIFF":
        return getattr(image, "n_frames", 1) > 1
    size = image.size
    try:
        image.seek(1)
    except EOFError:
        return False
    return image.size == size


def _decode_pixels(path: Path, prefix: bytes, header: Header) -> Pixels:
    """Decode the file at `path`, bypassing Pillow above 8 bits per sample.

    Pillow truncates colour to 8 bits and allocates three copies of a greyscale image.
    """
    validate_size(header, path.stat().st_size)
    with Image.open(path, formats=_FORMATS) as image:
        values = None
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            values = _decode_high_depth_tiff(path, image.tag_v2)
        elif image.format == "PNG" and prefix[_PNG_BIT_DEPTH_OFFSET] == 16:
            values = imagecodecs.png_decode(path.read_bytes())
        elif image.format == "PPM":
            values = _decode_high_depth_pgm(path, header)
        if values is None:
            is_grey = image.mode.startswith(("I", "F")) or image.mode == "L"
            values = np.asarray(image if is_grey else image.convert("L"))
    return _build_pixels(values)


def _decode_high_depth_tiff(
    path: Path, tiff_tags: TiffImagePlugin.ImageFileDirectory_v2
) -> NDArray[Any] | None:
    tag = ExifTags.Base
    if tiff_tags.get(tag.TileWidth, 0) * tiff_tags.get(tag.TileLength, 0) > MAX_PIXELS:
        raise build_too_large_error()
    offsets = tiff_tags.get(tag.StripOffsets) or tiff_tags.get(tag.TileOffsets, ())
    byte_counts = tiff_tags.get(tag.StripByteCounts) or tiff_tags.get(tag.TileByteCounts, ())
    if max(map(sum, zip(offsets, byte_counts, strict=False)), default=0) > path.stat().st_size:
        raise build_damaged_error("The pixel data is truncated")
    if tiff_tags.get(tag.BitsPerSample, (1,))[0] < 16:
        return None
    values: NDArray[Any] = imagecodecs.tiff_decode(path.read_bytes())
    is_planar = values.ndim == 3 and tiff_tags.get(tag.PlanarConfiguration) == 2
    return np.moveaxis(values, 0, -1) if is_planar else values


def _decode_high_depth_pgm(path: Path, header: Header) -> NDArray[Any] | None:
    """Decode `path` as a binary PGM of more than 8 bits; return None for any other Netpbm file.

    Pillow rescales a 12-bit PGM per pixel in Python, which takes seconds.
    """
    with path.open("rb") as file:
        match = _PGM_HEADER.match(file.read(2**16))
    if not match or int(match[1]) < 256:
        return None
    values = np.fromfile(path, "u2", header.rows * header.columns, offset=match.end())
    if values.size < header.rows * header.columns:
        raise build_damaged_error("The pixel data is truncated")
    return values.byteswap(inplace=True).reshape(header.rows, header.columns)


def _build_pixels(values: NDArray[Any]) -> Pixels:
    if values.ndim == 3:
        values = greyscale.compute_luminance(values)
    stored_values = values if values.dtype in (np.uint8, np.uint16) else _scale_to_uint16(values)
    domain = np.arange(256**stored_values.itemsize, dtype=np.float64)
    padding = np.zeros(len(domain), bool)
    return Pixels(
        stored_values, greyscale.build_default_lut(domain, stored_values, padding), padding
    )


def _scale_to_uint16(values: NDArray[Any]) -> StoredValues:
    """Scale signed, 32-bit or floating-point `values` to the full uint16 range."""
    finite = np.isfinite(values)
    if not finite.any():
        return np.zeros(values.shape, np.uint16)
    first_finite = values.flat[finite.argmax()]
    low = float(values.min(where=finite, initial=first_finite))
    span = float(values.max(where=finite, initial=first_finite)) - low
    stored_values = np.empty(values.shape, np.uint16)
    for top in range(0, len(values), _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        shifted_values = np.where(finite[rows], values[rows].astype(np.float64) - low, 0)
        stored_values[rows] = np.rint(shifted_values * (WHITE / (span or 1)))
    return stored_values
