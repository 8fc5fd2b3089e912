"""Temporary files that a killed backup must not leave, as they contain secrets and pixel data."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from federation.common.files import sync_directory
from preprocessing.filesystem import list_directory

PARTIAL_PREFIX = "mammofed-backup-"
PARTIAL_SUFFIX = ".partial"


@contextmanager
def create_file_on_success(path: Path) -> Iterator[BinaryIO]:
    """Yield a file with mode 0600, which becomes the durable file `path` if the block succeeds.

    Until then the file is unnamed. Without `O_TMPFILE`, as on NFS, it is a locked `.partial` file.
    """
    _delete_abandoned_files(path.parent)
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    except OSError, AttributeError:
        with create_partial_file(path.parent) as (file, partial_path):
            yield file
            _sync_file(file)
            partial_path.rename(path)
    else:
        with os.fdopen(descriptor, "w+b") as file:
            yield file
            _sync_file(file)
            os.link(f"/proc/self/fd/{descriptor}", path, follow_symlinks=True)
    sync_directory(path.parent)


@contextmanager
def create_partial_file(directory: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """Yield a new file in `directory`, and its path.

    If this process is killed, the next backup deletes the file.
    """
    descriptor, name = tempfile.mkstemp(PARTIAL_SUFFIX, PARTIAL_PREFIX, directory)
    with os.fdopen(descriptor, "w+b") as file:
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield file, Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def _delete_abandoned_files(directory: Path) -> None:
    """Delete the partial files in `directory` that no process has locked."""
    with suppress(PermissionError):
        for path in list_directory(directory, f"{PARTIAL_PREFIX}*{PARTIAL_SUFFIX}"):
            with suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
