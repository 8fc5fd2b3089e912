"""Atomic file writes, content-addressed files, private directories and file locks."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from federation.common.errors import SetupError
from preprocessing.filesystem import path_exists

LOCK_TIMEOUT_SECONDS = 30
RESTORE_JOURNAL_FILE = "restore-in-progress"


class AtomicFileWriter:
    """A temporary file in `directory`, with mode 0600, that is deleted unless it is committed."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        descriptor, temporary_name = tempfile.mkstemp(dir=directory, suffix=".draft")
        self._temporary_path = Path(temporary_name)
        self._file = os.fdopen(descriptor, "wb")
        self._hash = hashlib.sha256()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary_path.unlink(missing_ok=True)
        self._file.close()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._hash.update(data)

    def write_with(self, write_file: Callable[[Path], object]) -> None:
        """Call `write_file` with the temporary path, for libraries that only write to a path."""
        self._file.close()
        write_file(self._temporary_path)
        with self._temporary_path.open("rb") as file:
            self._hash = hashlib.file_digest(file, "sha256")
        self._file = self._temporary_path.open("ab")

    def commit(self, name: str, *, sync: bool = True) -> Path:
        """Rename the temporary file to `name` and return the new path.

        With `sync`, the file and its directory entry are durable on return, so a database row
        can refer to the file.
        """
        self._file.flush()
        if sync:
            os.fsync(self._file.fileno())
        path = self._temporary_path.replace(self._temporary_path.with_name(name))
        if sync:
            sync_directory(path.parent)
        return path


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    with AtomicFileWriter(path.parent) as writer:
        writer.write(data)
        writer.commit(path.name)


def write_content_addressed(directory: Path, data: bytes) -> Path:
    """Write `data` to a file in `directory` that is named by the SHA-256 of `data`."""
    with AtomicFileWriter(directory) as writer:
        writer.write(data)
        return writer.commit(writer.sha256)


def is_content_addressed(path: Path) -> bool:
    return re.fullmatch("[0-9a-f]{64}", path.name) is not None


def compute_file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_file_damage(path: Path) -> str:
    """Return why the content-addressed file `path` is unusable, or "" if it is intact."""
    try:
        sha256 = compute_file_sha256(path)
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    return "" if sha256 == path.name else "is damaged (its SHA-256 differs from its name)"


def create_private_directory(directory: Path) -> Path:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


@contextmanager
def lock_file(lock_path: Path) -> Iterator[None]:
    """Acquire the file lock `lock_path`. Raises `SetupError` after `LOCK_TIMEOUT_SECONDS`."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_path, timeout=LOCK_TIMEOUT_SECONDS))
        except Timeout:
            raise SetupError(
                f"Another mammofed process has held {lock_path} for {LOCK_TIMEOUT_SECONDS} s. "
                "Try again when it has finished."
            ) from None
        yield


@contextmanager
def lock_directory(directory: Path, *, is_restoring: bool = False) -> Iterator[None]:
    """Lock `directory` against other mammofed processes, or raise `SetupError` if it is locked.

    The operating system releases the lock when the process exits, even after a crash. A partly
    restored directory can be locked only with `is_restoring`.
    """
    lock_path = create_private_directory(directory) / "in-use.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_path, timeout=0))
        except Timeout:
            raise SetupError(
                f"Another mammofed process has locked {directory}. Stop that process first."
            ) from None
        if not is_restoring:
            require_complete_restore(directory)
        yield


def require_complete_restore(directory: Path) -> None:
    if path_exists(directory / RESTORE_JOURNAL_FILE):
        raise SetupError(
            f"The restore into {directory} is incomplete. Run `mammofed restore` again."
        )
