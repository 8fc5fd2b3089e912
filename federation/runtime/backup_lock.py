"""The file lock that prevents the deletion of stored files while a backup is being written."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

BACKUP_LOCK_FILE = "backup.lock"


def delete_unless_backing_up(data_directory: Path, paths: Iterable[Path]) -> None:
    """Delete `paths`, or do nothing if a backup of `data_directory` is in progress."""
    with suppress(Timeout), FileLock(data_directory / BACKUP_LOCK_FILE, timeout=0):
        for path in paths:
            path.unlink(missing_ok=True)
