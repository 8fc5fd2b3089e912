"""Bounded waits for transient input states: a partially written file, an unmounted directory."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from federation.worker.store.database import Store
from preprocessing.filesystem import is_directory, is_regular_file, open_regular_file
from preprocessing.labels.sheets import MAX_FILE_MB

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25
# How long a file must be unchanged before it is read; longer if its last line was removed.
SETTLE_SECONDS = 1.0
TRUNCATED_SETTLE_SECONDS = 20.0
SETTLE_TIMEOUT_SECONDS = 120.0
# How long the files of a directory may be absent before they count as deleted.
EMPTY_DIRECTORY_TIMEOUT_SECONDS = 60.0
MISSING_DIRECTORY_TIMEOUT_SECONDS = 20.0

_DELIMITERS = (b",", b";", b"\t", b"|")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

FileSignature = tuple[int, ...]


class IncompleteFileError(Exception):
    """A file is still being written, or is truncated."""


def get_stat_signature(path: Path | None) -> FileSignature:
    """Return the `stat` signature of `path`: `()` if `path` is `None`, `(-1,)` if `stat` fails."""
    if not path:
        return ()
    try:
        file_stat = path.stat()
    except OSError:
        return (-1,)
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def read_table_bytes(path: Path | None) -> bytes:
    """Return the bytes of `path`, or `b""` if it is unreadable; the table reader reports that."""
    if path:
        with suppress(OSError), open_regular_file(path) as file:
            return file.read(MAX_FILE_MB * 10**6 + 1)
    return b""


def wait_for_stable_file(
    path: Path | None, store: Store, check_cancelled: Callable[[], None]
) -> None:
    """Wait until the table at `path` has stopped changing, or raise `IncompleteFileError`.

    A file that is truncated at a line break is valid, so only a delay distinguishes it from a
    complete file with fewer rows.
    """
    if not path:
        return
    state_key = f"saved {path!a}"
    previous_size, previous_line_hash = json.loads(store.get_state(state_key) or b'[0, ""]')
    deadline = time.monotonic() + SETTLE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        signature, content = get_stat_signature(path), read_table_bytes(path)
        if signature == (-1,):
            return
        lines = [] if content.startswith(_WORKBOOK_SIGNATURES) else content.splitlines()
        is_truncated = (
            len(content) < previous_size
            and bool(lines)
            and previous_line_hash not in map(_hash_line, reversed(lines))
        )
        settle_seconds = TRUNCATED_SETTLE_SECONDS if is_truncated else SETTLE_SECONDS
        if not _is_file_stable(path, signature, settle_seconds, check_cancelled):
            continue
        if (
            is_truncated
            and not content.endswith((b"\n", b"\r"))
            and _has_incomplete_last_line(lines)
        ):
            raise IncompleteFileError(
                f"{path} ends in the middle of line {len(lines)}, so it may be truncated. Save "
                "it again or, if it is complete, end that line with a line break."
            )
        if content:
            last_line = next(filter(None, reversed(lines)), b"")
            store.set_state(state_key, json.dumps([len(content), _hash_line(last_line)]).encode())
        return
    raise IncompleteFileError(f"{path} is still changing after {SETTLE_TIMEOUT_SECONDS:.0f} s.")


def _hash_line(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def _has_incomplete_last_line(lines: list[bytes]) -> bool:
    """Return whether the last of `lines` has fewer cells than each of the 3 preceding lines."""
    *preceding_lines, last_line = lines[-4:]
    return any(
        last_line.count(delimiter)
        < min((line.count(delimiter) for line in preceding_lines), default=0)
        for delimiter in _DELIMITERS
    )


def _is_file_stable(
    path: Path, signature: FileSignature, seconds: float, check_cancelled: Callable[[], None]
) -> bool:
    """Wait until `path` is `seconds` old; return False as soon as it differs from `signature`."""
    age_seconds = max(time.time() - signature[2] / 1e9, 0)
    is_changed = _wait_until(
        lambda: get_stat_signature(path) != signature, seconds - age_seconds, check_cancelled
    )
    return not is_changed


def wait_for_directories(
    root: Path,
    missing_paths: Iterable[str],
    present_paths: Iterable[str],
    check_cancelled: Callable[[], None],
) -> bool:
    """Wait for the `missing_paths` whose directory has no file in `present_paths`.

    A network share can be empty temporarily. Paths are relative to `root`. Returns whether any path
    was awaited.
    """
    candidate_paths = [PurePosixPath(path) for path in missing_paths]
    if not candidate_paths:
        return False
    populated = {PurePosixPath(path.rpartition("/")[0]) for path in present_paths}
    populated |= {parent for directory in populated for parent in directory.parents}
    awaited_paths = [path for path in candidate_paths if path.parent not in populated]
    if not awaited_paths:
        return False
    directories = {parent for path in awaited_paths for parent in path.parents} - populated
    timeout = MISSING_DIRECTORY_TIMEOUT_SECONDS
    with suppress(OSError):
        if any(is_directory(root / directory) for directory in directories):
            timeout = EMPTY_DIRECTORY_TIMEOUT_SECONDS
    wait_for_files([root / path for path in awaited_paths], check_cancelled, timeout)
    return True


def wait_for_files(
    paths: Collection[Path], check_cancelled: Callable[[], None], timeout: float
) -> None:
    """Wait until all of `paths` exist, or for `timeout` seconds."""
    pending_paths = list(paths)
    log.info(
        "Waiting up to %.0f s for %d files, such as %s.", timeout, len(paths), pending_paths[0]
    )

    def are_all_files_present() -> bool:
        with suppress(OSError):
            while pending_paths and is_regular_file(pending_paths[-1]):
                pending_paths.pop()
        return not pending_paths

    _wait_until(are_all_files_present, timeout, check_cancelled)


def _wait_until(
    condition: Callable[[], bool], timeout: float, check_cancelled: Callable[[], None]
) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0:
            return False
        check_cancelled()
        time.sleep(min(POLL_INTERVAL_SECONDS, remaining_seconds))
    return True
