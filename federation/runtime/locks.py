"""The hub's lock order, and the one function that acquires its locks.

A transaction acquires locks in the order of `LockType`, and those of one type in id order, before
it writes the rows that they protect. Row locks come last: the run, then its jobs.

On PostgreSQL these are advisory locks, which unlike row locks block neither heartbeats nor foreign
key checks. On SQLite every transaction holds the database's only write lock. The order is checked
on both, so a test on either finds an inversion without any concurrency.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from django.conf import settings
from django.db import connection, transaction

log = logging.getLogger(__name__)


class LockType(IntEnum):
    USER = 1
    """Protects a user's idempotency keys."""
    STUDY = 2
    """Protects a study's members, hospitals, dataset versions and model versions."""
    HOSPITAL = 3
    """Protects a hospital's members, image records, review leases and decisions."""
    SCHEDULER = 4
    """Held by each transaction that changes more than one run."""
    COUNT_CACHE = 5
    """Protects a study's cached image counts."""


class LockOrderError(RuntimeError):
    """A transaction requested a lock out of order, which could cause a deadlock."""


@dataclass(frozen=True, order=True)
class _Lock:
    type: LockType
    id: int

    def __call__(self) -> None:
        """Do nothing. A lock is stored as an `on_commit` callback, which has the same lifetime.

        Django discards both when the transaction ends, or its savepoint is rolled back.
        """


def acquire_locks(
    *,
    users: Iterable[int] = (),
    studies: Iterable[int] = (),
    hospitals: Iterable[int] = (),
    scheduler: bool = False,
    count_caches: Iterable[int] = (),
) -> None:
    """Lock the ids in each argument until the transaction ends. Acquired locks are skipped.

    Each iterable is evaluated after the preceding locks are acquired, so `hospitals` may be a
    queryset of a study's hospitals. Raises Django's `OperationalError` after the lock timeout.
    """
    if not connection.in_atomic_block:
        raise transaction.TransactionManagementError("acquire_locks requires a transaction.")
    ids_by_type = {
        LockType.USER: users,
        LockType.STUDY: studies,
        LockType.HOSPITAL: hospitals,
        LockType.SCHEDULER: [0] if scheduler else [],
        LockType.COUNT_CACHE: count_caches,
    }
    held_locks = {entry[1] for entry in connection.run_on_commit if isinstance(entry[1], _Lock)}
    for lock_type, ids in ids_by_type.items():
        for lock in sorted({_Lock(lock_type, pk) for pk in ids} - held_locks):
            if held_locks and lock < max(held_locks):
                _report_inversion(f"{lock} was requested while holding {max(held_locks)}.")
            _acquire_lock(lock)


def _report_inversion(message: str) -> None:
    if settings.RAISE_ON_LOCK_INVERSION:
        raise LockOrderError(message)
    log.error("%s", message, stack_info=True)


def _acquire_lock(lock: _Lock) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [lock.type.value, lock.id])
    transaction.on_commit(lock)
