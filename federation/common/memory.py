"""Garbage collector and allocator settings for long-running processes."""

import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # mallopt(3)
MEGABYTE = 2**20


def tune_garbage_collector() -> None:
    """Exclude existing objects from garbage collection, and raise the collection threshold.

    Call this after all imports.
    """
    gc.freeze()
    gc.set_threshold(10_000)


def reuse_freed_memory() -> None:
    """Make glibc retain freed memory, to avoid page faults for each batch or aggregation."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        for megabytes in (32, 128):  # Older glibc versions reject 128 MB.
            mallopt(M_MMAP_THRESHOLD, megabytes * MEGABYTE)
        mallopt(M_TRIM_THRESHOLD, 256 * MEGABYTE)
