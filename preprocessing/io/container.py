"""Parse a DICOM file's elements and locate its pixel data, in bounded time and memory.

pydicom's `dcmread` inflates a whole deflated file and parses trailing zeros without limit.
"""

import os
import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset

from preprocessing.io import tags
from preprocessing.io.source import UnreadableError, build_damaged_error
from preprocessing.reasons import Unreadable

SIGNATURE_BYTES = 132
MAX_HEADER_BYTES = 64_000_000
_MAX_HEADER_READS = 500_000  # About three reads per element.
_CHUNK_BYTES = 2**20
_PIXEL_DATA = 0x7FE00010
_FLOAT_PIXEL_DATA = (0x7FE00008, 0x7FE00009)
_UNDEFINED_LENGTH = 0xFFFFFFFF
# Without a preamble, a file starts with a low tag of group 0002 or 0008, in either byte order.
_FIRST_TAG = re.compile(rb"DICM|[\x02\x08]\x00.\x00|\x00\x08\x00.", re.DOTALL)


@dataclass(frozen=True)
class PixelData:
    """The location of the Pixel Data element, whose value has not been read."""

    path: Path
    offset: int
    length: int | None  # None when encapsulated (PS3.5 A.4).
    vr: str | None
    is_float: bool
    # The file offset of the deflated stream, if any; `offset` then counts inflated bytes.
    deflate_offset: int | None
    inflated: memoryview | None  # The bytes inflated with the header; usually the whole data set.

    def read_bytes(self, byte_count: int) -> NDArray[np.uint8]:
        """Return at most `byte_count` bytes of the value, as a writable array."""
        if self.inflated is None or self.deflate_offset is None:
            byte_count = min(byte_count, self.path.stat().st_size - self.offset)
            return np.fromfile(self.path, np.uint8, byte_count, offset=self.offset)
        content, end = self.inflated, self.offset + byte_count
        if MAX_HEADER_BYTES <= len(content) < end:
            with self.path.open("rb") as file:
                file.seek(self.deflate_offset)
                content = _inflate_data_set(file, end).getbuffer()
        return np.frombuffer(content[self.offset : end], np.uint8)


def has_dicom_signature(prefix: bytes) -> bool:
    return prefix[128:132] == b"DICM" or bool(_FIRST_TAG.match(prefix))


def read_header(path: Path) -> tuple[Dataset, PixelData | None]:
    """Return the elements of `path` that precede the pixel data, and the pixel data's location.

    The returned file meta always has a transfer syntax.
    """
    with path.open("rb") as file:
        meta = _read_file_meta(_limit_reads(file))
        is_deflated = meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian
        deflate_offset = file.tell() if is_deflated else None
        inflated = _inflate_data_set(file, MAX_HEADER_BYTES) if is_deflated else None
        body = _limit_reads(inflated or file)
        pixels = None

        def stop_at_pixel_data(tag: int, vr: str | None, length: int) -> bool:
            nonlocal pixels
            if tag != _PIXEL_DATA and tag not in _FLOAT_PIXEL_DATA:
                return False
            if length:
                pixels = PixelData(
                    path,
                    body.tell(),
                    None if length == _UNDEFINED_LENGTH else length,
                    vr,
                    tag != _PIXEL_DATA,
                    deflate_offset,
                    inflated.getbuffer() if inflated else None,
                )
            return True

        # pydicom detects implicit or explicit VR from the first element, ignoring the argument.
        is_implicit = meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
        is_little_endian = meta.TransferSyntaxUID != uid.ExplicitVRBigEndian
        dataset = read_dataset(body, is_implicit, is_little_endian, stop_when=stop_at_pixel_data)
    dataset.file_meta = meta
    return dataset, pixels


def _read_file_meta(file: BinaryIO) -> FileMetaDataset:
    """Read the file meta of `file` (PS3.10 7.1). Preamble, prefix and group may be missing."""
    prefix = file.read(SIGNATURE_BYTES)
    if prefix[128:] == b"DICM":
        file.seek(132)
    elif prefix.startswith(b"DICM"):
        file.seek(4)
    else:
        file.seek(0)
    meta = FileMetaDataset(
        read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    )
    if tags.get_text(meta, "TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        # Some receivers save the network command, which is always in implicit VR (PS3.7 6.3).
        read_dataset(file, True, True, stop_when=lambda tag, *_: tag.group != 0)
    if not tags.get_text(meta, "TransferSyntaxUID"):
        position = file.tell()
        is_big_endian = file.read(2) == b"\x00\x08"
        file.seek(position)
        syntax = uid.ExplicitVRBigEndian if is_big_endian else uid.ImplicitVRLittleEndian
        meta.add_new("TransferSyntaxUID", "UI", syntax)
    return meta


def _inflate_data_set(file: BinaryIO, max_bytes: int) -> BytesIO:
    """Return the first `max_bytes` inflated bytes of the data set in `file` (PS3.5 A.5)."""
    inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), BytesIO()
    while not inflater.eof and (remaining_bytes := max_bytes - inflated.tell()):
        chunk = inflater.unconsumed_tail or file.read(_CHUNK_BYTES)
        if (
            not inflated.write(inflater.decompress(chunk, min(remaining_bytes, 4 * _CHUNK_BYTES)))
            and not chunk
        ):
            raise build_damaged_error("The deflated data set is truncated")
    inflated.seek(0)
    return inflated


def _limit_reads(file: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, _BoundedReader(file))


class _BoundedReader:
    """A file wrapper that raises `UnreadableError` once reads exceed the header limits."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell
        position = file.tell()
        self._size = file.seek(0, os.SEEK_END)
        file.seek(position)
        self._read_count = 0

    def read(self, byte_count: int) -> bytes:
        self._read_count += 1
        if self._read_count > _MAX_HEADER_READS:
            raise build_damaged_error(f"The header exceeds the limit of {_MAX_HEADER_READS} reads")
        if min(self.tell() + byte_count, self._size) >= MAX_HEADER_BYTES:
            raise UnreadableError(
                Unreadable.TOO_LARGE,
                f"The header exceeds the limit of {MAX_HEADER_BYTES // 10**6} MB; "
                "export the image again without private elements.",
            )
        return self._file.read(min(byte_count, self._size))
