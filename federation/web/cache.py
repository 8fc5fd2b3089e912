"""A per-process LRU cache of computed values."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from cachetools import LRUCache

from federation.common.timeouts import hold_lock

_lock = threading.Lock()
_cache: LRUCache[Hashable, Any] = LRUCache(128)


def get_or_compute[T](key: Hashable, compute_value: Callable[[], T]) -> T:
    """Return the value cached under `key`, calling `compute_value` on a miss.

    Entries are never invalidated, so `key` must include every input of `compute_value`.
    """
    with hold_lock(_lock):
        value: T | None = _cache.get(key)
    if value is None:
        value = compute_value()
        with hold_lock(_lock):
            _cache[key] = value
    return value
