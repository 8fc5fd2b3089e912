"""The default lock timeout, and a bounded replacement for `with lock:`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

LOCK_TIMEOUT_SECONDS: float = 10
"""Longer than the first freeze of 500,000 images, so that a write can wait for one."""


@contextmanager
def hold_lock(lock: threading.Lock) -> Iterator[None]:
    """Acquire `lock` for the block. Raises `TimeoutError` after `LOCK_TIMEOUT_SECONDS`."""
    if not lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
        raise TimeoutError(f"{lock!r} was not acquired within {LOCK_TIMEOUT_SECONDS} s.")
    try:
        yield
    finally:
        lock.release()
