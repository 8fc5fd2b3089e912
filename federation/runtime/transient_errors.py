"""Classify the errors after which the same request may succeed: timeouts and outages."""

import errno
import sqlite3
import subprocess

from django.db import DatabaseError, OperationalError
from redis import RedisError

BUSY_MESSAGE = "The hub is busy: the request timed out while waiting for other work."
SLOW_MESSAGE = "The hub is busy: the request exceeded its time limit."
DISK_FULL_MESSAGE = "The hub's disk is full."
READ_ONLY_MESSAGE = "The hub's storage is read-only."
DATABASE_MESSAGE = "The hub's database is unavailable."
REDIS_MESSAGE = "The hub's Redis server is unavailable."

MESSAGE_BY_ERRNO = {
    errno.ENOSPC: DISK_FULL_MESSAGE,
    errno.EDQUOT: DISK_FULL_MESSAGE,
    errno.EROFS: READ_ONLY_MESSAGE,
}
MESSAGE_BY_SQLITE_CODE = {
    sqlite3.SQLITE_BUSY: BUSY_MESSAGE,
    sqlite3.SQLITE_LOCKED: BUSY_MESSAGE,
    sqlite3.SQLITE_PROTOCOL: BUSY_MESSAGE,
    sqlite3.SQLITE_INTERRUPT: SLOW_MESSAGE,
    sqlite3.SQLITE_FULL: DISK_FULL_MESSAGE,
    sqlite3.SQLITE_READONLY: READ_ONLY_MESSAGE,
    sqlite3.SQLITE_IOERR: DATABASE_MESSAGE,
    sqlite3.SQLITE_CANTOPEN: DATABASE_MESSAGE,
}
# Codes instead of psycopg's classes, so that a hub on SQLite need not import psycopg.
MESSAGE_BY_SQLSTATE = {
    "25006": READ_ONLY_MESSAGE,  # read_only_sql_transaction
    "25P03": SLOW_MESSAGE,  # idle_in_transaction_session_timeout
    "40P01": BUSY_MESSAGE,  # deadlock_detected
    "53100": DISK_FULL_MESSAGE,  # disk_full
    "55P03": BUSY_MESSAGE,  # lock_not_available
    "57014": SLOW_MESSAGE,  # query_canceled
}
SQLITE_PRIMARY_CODE_MASK = 0xFF


def describe_transient_error(error: BaseException | None) -> str | None:
    """Return a user-facing message if `error` or an exception in its chain is transient."""
    while error:
        if message := _get_message(error):
            return message
        error = error.__cause__ or error.__context__
    return None


def _get_message(error: BaseException) -> str | None:
    match error:
        case TimeoutError():  # Includes filelock's `Timeout`.
            return BUSY_MESSAGE
        case subprocess.TimeoutExpired():
            return SLOW_MESSAGE
        case OSError(errno=int(code)):
            return MESSAGE_BY_ERRNO.get(code)
        case DatabaseError(__cause__=sqlite3.Error(sqlite_errorcode=code)):
            return MESSAGE_BY_SQLITE_CODE.get(code & SQLITE_PRIMARY_CODE_MASK)
        case DatabaseError():
            # psycopg's `OperationalError` covers a lost connection and the pool's timeout.
            default = DATABASE_MESSAGE if isinstance(error, OperationalError) else None
            return MESSAGE_BY_SQLSTATE.get(getattr(error.__cause__, "sqlstate", ""), default)
        case RedisError():
            return REDIS_MESSAGE
    return None
