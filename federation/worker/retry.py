"""Retries of hub requests, with exponential backoff."""

import logging
import threading
from collections.abc import Callable

from federation.worker.errors import UnreachableError

log = logging.getLogger(__name__)

INITIAL_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 2


def retry_with_backoff[T](request: Callable[[], T], *, stop_event: threading.Event) -> T:
    """Retry `request` while it raises `UnreachableError`; re-raise once `stop_event` is set."""
    delay = INITIAL_DELAY_SECONDS
    while True:
        try:
            return request()
        except UnreachableError as error:
            if delay == INITIAL_DELAY_SECONDS:
                log.warning("The hub is unreachable (%s). Retrying.", error)
            if stop_event.wait(delay):
                raise
            delay = min(2 * delay, MAX_DELAY_SECONDS)
