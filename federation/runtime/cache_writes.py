"""Writes to a cache table, which must not make a read wait for a long transaction or fail."""

from collections.abc import Callable
from contextlib import nullcontext

from django.db import DatabaseError, connection, transaction

from federation.runtime.database_timeouts import override_timeouts
from federation.runtime.transient_errors import describe_transient_error

SQLITE_LOCK_TIMEOUT_SECONDS = 0.5


def try_cache_write(write: Callable[[], object]) -> bool:
    """Call `write` in a separate transaction, and return whether the transaction committed.

    Inside an open transaction `write` is not called, because its locks would persist until that
    transaction ends.
    """
    if connection.in_atomic_block:
        return False
    # On PostgreSQL `write` waits only for another cache write. On SQLite it waits for any write.
    is_sqlite = connection.vendor == "sqlite"
    try:
        with (
            override_timeouts(lock_seconds=SQLITE_LOCK_TIMEOUT_SECONDS)
            if is_sqlite
            else nullcontext(),
            transaction.atomic(),
        ):
            write()
    except DatabaseError as error:
        if not describe_transient_error(error):
            raise
        return False
    return True
