"""The worker's exceptions for failed hub requests and failed jobs."""

from federation import protocol
from federation.common.errors import SetupError


class UnreachableError(Exception):
    """The hub or broker did not respond, or returned a transient error. A retry may succeed."""


class StaleAttemptError(Exception):
    """The job has ended, or another attempt holds its lease."""


class RejectedError(SetupError):
    """The hub rejected the request. A retry would fail too."""


class UnknownWorkerError(RejectedError):
    """The worker's credentials have been revoked or replaced."""


class JobError(Exception):
    """A job failed for a known reason. The hub receives `cause`; `message` is only logged."""

    def __init__(self, cause: protocol.FailureCode, message: str) -> None:
        super().__init__(message)
        self.cause = cause
