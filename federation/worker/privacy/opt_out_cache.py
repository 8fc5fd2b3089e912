"""A cache of the parsed opt-out list. A national register takes seconds to parse."""

import hashlib
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from federation.worker.store.settling import get_stat_signature, read_table_bytes
from preprocessing.labels import TableError
from preprocessing.labels.patient_lists import read_patient_list

# The known ids come from either the label table or the ownership history.
MAX_ENTRY_COUNT = 2
# An error expires, because its cause may be transient, such as the workbook reader's timeout.
ERROR_LIFETIME_SECONDS = 300


class _CacheEntry(NamedTuple):
    known_ids: set[str] | None  # `None` if the parser did not load them.
    result: frozenset[str] | str  # The patient ids, or an error message.
    created_at: float

    def is_expired(self) -> bool:
        age = time.monotonic() - self.created_at
        return isinstance(self.result, str) and age > ERROR_LIFETIME_SECONDS


class OptOutCache:
    """The results for the latest version of one list. Concurrent callers share one parse."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._key: object = None
        self._entries: deque[_CacheEntry] = deque(maxlen=MAX_ENTRY_COUNT)

    def read_list(
        self, path: Path, encoding: str, load_known_ids: Callable[[], set[str]]
    ) -> frozenset[str]:
        """Return the result of `read_patient_list`, or raise its `TableError`."""
        load_known_ids = cache(load_known_ids)
        with self._lock:
            key = _compute_key(path, encoding)
            if key != self._key:
                self._key = key
                self._entries.clear()
            entry = self._find_entry(load_known_ids)
            if entry is None:
                entry = _parse_list(path, encoding, load_known_ids)
                if _compute_key(path, encoding) == key:  # The file may change during the parse.
                    self._entries.append(entry)
        if isinstance(entry.result, str):
            raise TableError(entry.result)
        return entry.result

    def _find_entry(self, load_known_ids: Callable[[], set[str]]) -> _CacheEntry | None:
        for entry in self._entries:
            has_same_inputs = entry.known_ids is None or entry.known_ids == load_known_ids()
            if has_same_inputs and not entry.is_expired():
                return entry
        return None


def _compute_key(path: Path, encoding: str) -> object:
    """Return a key that includes the content, because timestamps may have a coarse resolution."""
    return path, encoding, get_stat_signature(path), hashlib.sha256(read_table_bytes(path)).digest()


def _parse_list(path: Path, encoding: str, load_known_ids: Callable[[], set[str]]) -> _CacheEntry:
    known_ids: set[str] | None = None

    def record_known_ids() -> set[str]:
        nonlocal known_ids
        known_ids = load_known_ids()
        return known_ids

    result: frozenset[str] | str
    try:
        result = read_patient_list(path, encoding, record_known_ids)
    except TableError as error:
        result = str(error)
    return _CacheEntry(known_ids, result, time.monotonic())
