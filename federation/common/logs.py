"""The logging configuration of the hub and the worker, with run and job ids as log context."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_log_context: ContextVar[str] = ContextVar("log_context", default="")


@contextmanager
def bind_log_context(**ids: object) -> Iterator[None]:
    """Prefix the block's log messages with `name=value` for each non-empty value in `ids`."""
    token = _log_context.set("".join(f"{name}={value} " for name, value in ids.items() if value))
    try:
        yield
    finally:
        _log_context.reset(token)


class ContextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(log_context)s%(message)s")

    def format(self, record: logging.LogRecord) -> str:
        record.log_context = _log_context.get()
        return super().format(record)


LOGGING_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": ContextFormatter}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "federation": {"level": "INFO"},
        "studies": {"level": "INFO"},
        "django.request": {"level": "ERROR"},  # A 4xx response is not a server error.
    },
}
