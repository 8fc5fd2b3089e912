"""The types that every format's reader returns or raises."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import WHITE, Mask, UInt16Image
from preprocessing.header import Header
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Unreadable

MAX_PIXELS = 80_000_000  # A 24 x 30 cm film scanned at 30 micrometres.
MAX_FILE_BYTES = 1_000_000_000

StoredValues = NDArray[np.unsignedinteger[Any]]


class UnreadableError(Exception):
    """A file cannot be decoded. The message never quotes the file's content."""

    def __init__(self, cause: Unreadable, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Pixels:
    """An image's stored values, and two lookup tables indexed by stored value."""

    stored_values: StoredValues  # The stored bits as unsigned integers.
    voi_lut: UInt16Image  # The modality and VOI output for each stored value, before any inversion.
    padding: Mask  # Whether each stored value is padding.
    is_signed: bool = False

    def remove_transforms(self) -> Pixels:
        """Return a copy with a linear LUT: the lowest representable value is black."""
        value_count = len(self.voi_lut)
        shift = value_count // 2 if self.is_signed else 0
        lut = np.roll(np.linspace(0, WHITE, value_count).round(), shift)
        return Pixels(self.stored_values, lut.astype(np.uint16), np.zeros(value_count, bool))

    def build_lut(self, *, inverted: bool) -> UInt16Image:
        """Return one LUT that combines padding, modality, VOI and, if `inverted`, inversion."""
        lut = WHITE - self.voi_lut if inverted else self.voi_lut
        return np.where(self.padding, 0, lut).astype(np.uint16)

    def compute_hash(self) -> str:
        digest = hashlib.sha256(str(self.stored_values.shape).encode())
        digest.update(
            np.ascontiguousarray(
                self.stored_values, self.stored_values.dtype.newbyteorder("<")
            ).data
        )
        return digest.hexdigest()


@dataclass(frozen=True)
class Source:
    """A file whose header has been read."""

    header: Header
    decode_pixels: Callable[[], Pixels] | None  # None for a report or a multi-frame image.
    findings: tuple[QualityIssue, ...] = ()
    inversion_tags: tuple[
        bool, ...
    ] = ()  # Whether each polarity tag requires inversion; most reliable tag first.
    directions: tuple[str, ...] = ()  # Patient Orientation (0020,0020).


def validate_size(header: Header, file_bytes: int) -> None:
    if header.rows * header.columns > MAX_PIXELS or file_bytes > MAX_FILE_BYTES:
        raise build_too_large_error()


def build_too_large_error() -> UnreadableError:
    return UnreadableError(
        Unreadable.TOO_LARGE,
        f"The image exceeds the limit of {MAX_PIXELS // 10**6} megapixels or "
        f"{MAX_FILE_BYTES // 10**9} GB; export it at a lower resolution.",
    )


def build_damaged_error(description: str) -> UnreadableError:
    return UnreadableError(Unreadable.DAMAGED, f"{description}; export the image again.")


def build_unsupported_error(description: str) -> UnreadableError:
    return UnreadableError(
        Unreadable.UNSUPPORTED,
        f"{description} is not supported; export the image as uncompressed greyscale DICOM.",
    )
