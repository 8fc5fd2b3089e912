"""Handler tables that apps fill in `AppConfig.ready`, so that `federation` need not import them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from federation.hospitals.models import Hospital
from federation.jobs.models import Job
from federation.protocol import Message


@dataclass(frozen=True)
class JobHandler:
    """Callbacks for one job purpose. Both run inside the transaction that updates the job."""

    on_result: Callable[[Job, Any], None]
    """Receives the job's result exactly once. Raising a conflict error rejects the result."""

    on_change: Callable[[Job], None]
    """Called when the job is claimed, reports progress, or ends in any state."""


handlers: dict[str, JobHandler] = {}
"""Keyed by `Job.purpose`, which defaults to `Job.kind`."""

calls: dict[str, tuple[type[Message], Callable[[Hospital, Any], Message]]] = {}
"""Remote procedure calls that a worker initiates: the request type and handler for each name."""
