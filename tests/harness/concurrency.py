"""Deterministic interleavings of database transactions in threads."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

from django.db import connection, transaction

WAIT_TIMEOUT_SECONDS = 60


def start_thread(function):
    """Call `function` in a thread with its own database connection, and return a `Future`."""
    future = Future()

    def run_function():
        try:
            try:
                result = function()
            finally:
                connection.close()
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future


@contextmanager
def hold_transaction(function):
    """Call `function` in another thread's transaction, which commits after the `with` block."""
    has_returned, may_commit = threading.Event(), threading.Event()

    def run_transaction():
        with transaction.atomic():
            try:
                function()
            finally:
                has_returned.set()
            assert may_commit.wait(WAIT_TIMEOUT_SECONDS)

    future = start_thread(run_transaction)
    assert has_returned.wait(WAIT_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        may_commit.set()
        future.result(WAIT_TIMEOUT_SECONDS)


def lock_tables(*table_names):
    """Block other transactions' writes to `table_names`. On SQLite, any transaction suffices."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {', '.join(table_names)} IN EXCLUSIVE MODE")


def count_lock_waiters():
    """Return the number of PostgreSQL sessions that are waiting for a lock."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()[0]
