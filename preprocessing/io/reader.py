"""Detect a file's format and open it with the matching reader."""

import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preprocessing.io import container, dicom, raster
from preprocessing.io.source import Source, UnreadableError
from preprocessing.reasons import Unreadable


@contextmanager
def ignore_file_warnings() -> Iterator[None]:
    """Suppress parser warnings, which quote header values that must not be logged.

    Deprecation warnings concern the calling code, not the file, and are not suppressed.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def open_source(path: Path) -> Source:
    """Read the header of `path`. The format is detected from the content, not the name."""
    prefix = _read_prefix(path)
    # DICOM comes first, because its preamble may be a TIFF header (PS3.10 7.5).
    if container.has_dicom_signature(prefix):
        return dicom.open_dicom(path)
    if raster.has_raster_signature(prefix):
        return raster.open_raster(path, prefix)
    description = "is not DICOM, PNG, JPEG, TIFF or PGM" if prefix else "is empty"
    raise UnreadableError(
        Unreadable.NOT_AN_IMAGE, f"The file {description}; export the image again."
    )


def _read_prefix(path: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if not (
            stat.S_ISREG(mode) or stat.S_ISDIR(mode)
        ):  # A read from a special file may block forever.
            raise UnreadableError(
                Unreadable.NOT_AN_IMAGE,
                "The path is a pipe, socket or device; expected a regular file.",
            )
        with path.open("rb") as file:
            return file.read(container.SIGNATURE_BYTES)
    except OSError as error:
        raise UnreadableError(
            Unreadable.NO_ACCESS,
            f"Cannot open the file ({error.strerror}); check its path and permissions.",
        ) from error
