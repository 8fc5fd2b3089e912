"""The lock timeout and the statement timeout of every database connection."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections
from django.db import Error as DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper

from federation.common.timeouts import LOCK_TIMEOUT_SECONDS

SQLITE_INSTRUCTIONS_PER_CHECK = 1_000_000  # Tens of milliseconds. Each check acquires the GIL.


@dataclass(frozen=True)
class DatabaseTimeouts:
    lock_seconds: float
    statement_seconds: float
    """On PostgreSQL, this also limits the idle time between two statements of a transaction."""


DEFAULT_TIMEOUTS = DatabaseTimeouts(lock_seconds=LOCK_TIMEOUT_SECONDS, statement_seconds=300)
MIGRATION_TIMEOUTS = DatabaseTimeouts(lock_seconds=600, statement_seconds=6 * 3600)

# Keyed by the psycopg connection, which the pool reuses for many Django connections.
_postgresql_timeouts: WeakKeyDictionary[Any, DatabaseTimeouts] = WeakKeyDictionary()


class _SqliteStatementTimer:
    """An execute wrapper and a progress handler, since SQLite has no statement timeout."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        self.deadline = time.monotonic() + timeout_seconds

    def __call__(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self.deadline = time.monotonic() + self.timeout_seconds
        return execute(*arguments)

    def is_expired(self) -> bool:
        return time.monotonic() > self.deadline


def initialise_connection(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    _set_timeouts(connection, DEFAULT_TIMEOUTS)


def apply_migration_timeouts(using: str, **kwargs: object) -> None:
    _set_timeouts(connections[using], MIGRATION_TIMEOUTS)


def apply_default_timeouts(using: str, **kwargs: object) -> None:
    _set_timeouts(connections[using], DEFAULT_TIMEOUTS)


@contextmanager
def override_timeouts(**seconds: float) -> Iterator[None]:
    """Override `DEFAULT_TIMEOUTS` with `seconds` on this thread's connection, outside `atomic`."""
    connection = connections[DEFAULT_DB_ALIAS]
    _set_timeouts(connection, replace(DEFAULT_TIMEOUTS, **seconds))
    try:
        yield
    finally:
        with suppress(DatabaseError):  # A connection that has failed is discarded.
            _set_timeouts(connection, DEFAULT_TIMEOUTS)


def _set_timeouts(connection: BaseDatabaseWrapper, timeouts: DatabaseTimeouts) -> None:
    connection.ensure_connection()
    with connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            _set_sqlite_timeouts(connection, timeouts)
        else:
            _set_postgresql_timeouts(connection.connection, timeouts)


def _set_sqlite_timeouts(connection: BaseDatabaseWrapper, timeouts: DatabaseTimeouts) -> None:
    timer = _SqliteStatementTimer(timeouts.statement_seconds)
    other_wrappers = [
        wrapper
        for wrapper in connection.execute_wrappers
        if not isinstance(wrapper, _SqliteStatementTimer)
    ]
    connection.execute_wrappers = [timer, *other_wrappers]
    connection.connection.set_progress_handler(timer.is_expired, SQLITE_INSTRUCTIONS_PER_CHECK)
    connection.connection.execute(f"PRAGMA busy_timeout = {timeouts.lock_seconds * 1000:.0f}")


def _set_postgresql_timeouts(driver_connection: Any, timeouts: DatabaseTimeouts) -> None:
    if _postgresql_timeouts.get(driver_connection) == timeouts:
        return
    driver_connection.execute(
        f"SET lock_timeout = '{timeouts.lock_seconds}s';"
        f"SET statement_timeout = '{timeouts.statement_seconds}s';"
        f"SET idle_in_transaction_session_timeout = '{timeouts.statement_seconds}s'"
    )
    _postgresql_timeouts[driver_connection] = timeouts
