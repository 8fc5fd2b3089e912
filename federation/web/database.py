"""Run blocking database calls from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from django.conf import settings
from django.db import close_old_connections

from federation.common import timeouts

_read_executor = ThreadPoolExecutor(8)
_write_executor = ThreadPoolExecutor(6 if settings.HUB.database_url else 1)


async def run_database_read[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run `function` in a thread pool, so that it cannot block Django's shared thread."""
    return await run_in_executor(_read_executor, partial(function, *args, **kwargs))


async def run_database_write[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run `function` on the write executor.

    SQLite allows one writer, and queueing is faster than its busy-wait retries.
    """
    return await run_in_executor(_write_executor, partial(function, *args, **kwargs))


async def run_in_executor[T](executor: Executor, function: Callable[[], T]) -> T:
    """Run `function` on `executor`, and release its database connection.

    Raises `TimeoutError`, and never calls `function`, if no thread is free within the lock timeout.
    """

    def call_function() -> T:
        try:
            return function()
        finally:
            close_old_connections()

    future = executor.submit(call_function)
    try:
        async with asyncio.timeout(timeouts.LOCK_TIMEOUT_SECONDS):
            return await asyncio.wrap_future(future)
    except TimeoutError:
        if future.cancel():  # Cancellation fails after `function` starts.
            raise
    return await asyncio.wrap_future(future)
