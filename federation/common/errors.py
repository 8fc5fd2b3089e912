"""The exceptions whose messages are shown to users."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


class ConflictError(Exception):
    """A request conflicts with the current state. Each of `problems` is a sentence for the user."""

    def __init__(self, *problems: str) -> None:
        super().__init__(" ".join(problems))
        self.problems = problems


class SetupError(click.ClickException):
    """A command cannot continue. Click prints the message without a traceback."""


@contextmanager
def translate_file_errors() -> Iterator[None]:
    """Re-raise an `OSError` that has a `filename` as a `SetupError`."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise SetupError(f"Cannot access {error.filename}: {error.strerror}.") from error
