"""The interface of a check."""

from collections.abc import Callable
from typing import NamedTuple

from federation.common.errors import SetupError


class Check(NamedTuple):
    """A diagnostic check. `run_check` returns a status, or raises an error with a cause and fix."""

    name: str
    run_check: Callable[[], str]


class AdvisoryError(SetupError):
    """A warning: a condition that should be fixed, but does not prevent jobs from running."""
