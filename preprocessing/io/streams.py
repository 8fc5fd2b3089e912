"""Parse and decode JPEG, JPEG-LS and JPEG 2000 codestreams.

imagecodecs is several times faster than pydicom's plugins. Its decoders trust a stream's declared
size and pad a truncated stream, so this module exposes the size and detects truncation.
"""

import struct
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from preprocessing.io.source import build_damaged_error

JPEG_SIGNATURE = b"\xff\xd8\xff"
_J2K_SIGNATURE = b"\xff\x4f\xff\x51"
_JP2_SIGNATURE = b"\0\0\0\x0cjP  "
_END_MARKER = b"\xff\xd9"  # The end marker of all three formats.
_START_OF_SCAN = 0xDA
_START_OF_TILE = b"\xff\x90"
_HT_CAPABILITY = 0x4000  # In Rsiz (T.814 A.2).


class Coding(Enum):
    JPEG_LOSSY = auto()
    JPEG_LOSSLESS = auto()
    JPEG_LS = auto()
    JPEG_2000 = auto()
    HTJ2K = auto()


# Start-of-frame markers (T.81 table B.1, T.87 table C.1).
_CODING_BY_FRAME_MARKER = {
    **dict.fromkeys((0xC0, 0xC1, 0xC2, 0xC9, 0xCA), Coding.JPEG_LOSSY),
    **dict.fromkeys((0xC3, 0xCB), Coding.JPEG_LOSSLESS),
    0xF7: Coding.JPEG_LS,
}


@dataclass(frozen=True)
class Stream:
    content: bytes
    coding: Coding
    rows: int
    columns: int
    samples: int
    precision: int
    data_offset: (
        int  # Offset of the coded pixels. An embedded thumbnail before it has its own end marker.
    )

    def decode_frame(self, *, rgb: bool = False) -> NDArray[Any]:
        """Decode the frame. `rgb` means that a colour JPEG was not converted to YCbCr."""
        if self.coding in (Coding.JPEG_2000, Coding.HTJ2K):
            self._validate_tiles()
            is_ht = self.coding is Coding.HTJ2K
            decoder = imagecodecs.htj2k_decode if is_ht else imagecodecs.jpeg2k_decode
            return decoder(self.content, planar=False)
        end = self._find_end_marker(self.data_offset)
        if self.coding is Coding.JPEG_LS:
            return imagecodecs.jpegls_decode(self.content)
        return self._decode_jpeg(end, rgb and b"JFIF\0" not in self.content[: self.data_offset])

    def _validate_tiles(self) -> None:
        """Raise `UnreadableError` if a JPEG 2000 tile-part is truncated.

        Each tile-part declares its length, or 0 if it extends to the end marker (T.800 A.4.2).
        """
        position = self.data_offset + 2
        while (marker := self.content[position : position + 2]) != _END_MARKER:
            fields = self.content[position + 2 : position + 10]
            if len(fields) < 8 or marker[0] != 0xFF:
                raise build_damaged_error("The compressed pixel data is truncated")
            if marker != _START_OF_TILE:
                position += 2 + int.from_bytes(fields[:2])
            elif length := int.from_bytes(fields[4:]):
                position += length
            else:
                position = self._find_end_marker(position)

    def _find_end_marker(self, start: int) -> int:
        end = self.content.rfind(_END_MARKER, start)
        if end < 0:
            raise build_damaged_error("The compressed pixel data is truncated")
        return end

    def _decode_jpeg(self, end: int, rgb: bool) -> NDArray[Any]:
        colour_space = "RGB" if rgb and self.samples == 3 else None
        frame = imagecodecs.jpeg_decode(
            self.content, colorspace=colour_space, outcolorspace=colour_space
        )
        # libjpeg fills data missing before the end marker with mid-grey. A complete stream
        # decodes identically when bytes are inserted before that marker.
        if (frame[-1, -8:] == 2 ** (self.precision - 1)).all():
            extended_content = self.content[:end] + bytes(range(255)) + _END_MARKER
            extended_frame = imagecodecs.jpeg_decode(
                extended_content, colorspace=colour_space, outcolorspace=colour_space
            )
            if not np.array_equal(frame, extended_frame):
                raise build_damaged_error("The JPEG scan data is incomplete")
        return frame


def parse_stream(content: bytes) -> Stream | None:
    """Parse the header of the codestream `content`; return None for an unsupported coding."""
    try:
        if content.startswith(JPEG_SIGNATURE):
            return _parse_jpeg(content)
        if content.startswith((_J2K_SIGNATURE, _JP2_SIGNATURE)):
            return _parse_jpeg_2000(content)
    except (struct.error, ValueError) as error:
        raise build_damaged_error("The compressed pixel data is truncated") from error
    return None


def _parse_jpeg(content: bytes) -> Stream | None:
    """Parse the JPEG or JPEG-LS markers in `content` up to the start of scan (T.81 B.2)."""
    position, frame = 2, None
    while True:
        position = content.index(b"\xff", position)
        marker, length = struct.unpack_from(">xBH", content, position)
        if marker in (0x00, 0xFF):  # A stuffed zero byte or a fill byte, not a marker.
            position += 1
            continue
        if marker == _START_OF_SCAN:
            break
        if marker in _CODING_BY_FRAME_MARKER:
            frame = (
                _CODING_BY_FRAME_MARKER[marker],
                struct.unpack_from(">BHHB", content, position + 4),
            )
        position += 2 + length
    if frame is None:
        return None
    coding, (precision, rows, columns, samples) = frame
    return Stream(content, coding, rows, columns, samples, precision, position)


def _parse_jpeg_2000(content: bytes) -> Stream:
    """Parse the SIZ segment of `content` (T.800 A.5.1). Accept JP2 boxes, which DICOM forbids."""
    start = content.index(_J2K_SIGNATURE)
    capabilities, right, bottom, left, top, samples, depth = struct.unpack_from(
        ">6xH4I16xHB", content, start
    )
    is_ht = capabilities & _HT_CAPABILITY and start == 0
    coding = Coding.HTJ2K if is_ht else Coding.JPEG_2000
    return Stream(content, coding, bottom - top, right - left, samples, (depth & 0x7F) + 1, start)
