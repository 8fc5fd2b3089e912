"""File system queries for which only "no such file" means absent.

`Path.exists`, `Path.is_file`, `Path.glob`, `os.walk` and their relatives also report a file as
absent after EIO, ESTALE or EACCES. These functions raise such an `OSError` instead.
"""

import errno
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from io import BufferedReader
from pathlib import Path

_ABSENT_ERRORS = (FileNotFoundError, NotADirectoryError)


def path_exists(path: Path) -> bool:
    """Return whether `path` exists; true for a dangling symlink, whose volume may be unmounted."""
    return _get_mode(path, follow_symlinks=False) is not None


def is_regular_file(path: Path) -> bool:
    """Return whether `path` is a regular file, or a symlink to one."""
    return stat.S_ISREG(_get_mode(path) or 0)


def is_directory(path: Path) -> bool:
    """Return whether `path` is a directory, or a symlink to one."""
    return stat.S_ISDIR(_get_mode(path) or 0)


def is_symlink(path: Path) -> bool:
    return stat.S_ISLNK(_get_mode(path, follow_symlinks=False) or 0)


def open_regular_file(path: Path) -> BufferedReader:
    """Open `path` for reading. Raises `OSError` for a pipe or device, which can block forever."""

    def open_descriptor(name: str, flags: int) -> int:
        descriptor = os.open(name, flags | os.O_NONBLOCK)
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # `open` rejects a directory itself.
            os.close(descriptor)
            raise OSError(errno.EINVAL, "The path is a pipe or device, not a regular file", name)
        os.set_blocking(descriptor, True)
        return descriptor

    return open(path, "rb", opener=open_descriptor)


def list_directory(directory: Path, pattern: str = "*") -> list[Path]:
    """Return the sorted entries of `directory` that match `pattern`; none if it is absent."""
    try:
        return sorted(path for path in directory.iterdir() if fnmatchcase(path.name, pattern))
    except _ABSENT_ERRORS:
        return []


def walk_files(path: Path) -> Iterator[Path]:
    """Yield each file below `path` if it is a directory, or else `path` itself if it exists.

    A dangling symlink is yielded, so that opening it fails. Symlinks to directories below `path`
    are skipped, as is a volume's `lost+found`, which only root can list.
    """
    if not is_directory(path):
        if path_exists(path):
            yield path
        return
    for child in list_directory(path):
        is_directory_link = is_symlink(child) and is_directory(child)
        if not is_directory_link and child.name != "lost+found":
            yield from walk_files(child)


def _get_mode(path: Path, *, follow_symlinks: bool = True) -> int | None:
    try:
        return path.stat(follow_symlinks=follow_symlinks).st_mode
    except _ABSENT_ERRORS:
        return None
