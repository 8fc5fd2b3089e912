"""The status, message and headers for the errors that must never be a 500, on any route."""

import logging
from dataclasses import dataclass, field
from http import HTTPStatus

from federation.runtime.transient_errors import describe_transient_error
from federation.web.input_validation import InvalidInputError, describe_input_error

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 5


@dataclass(frozen=True)
class ExpectedError:
    status: HTTPStatus
    message: str
    headers: dict[str, str] = field(default_factory=dict)


def classify_error(error: BaseException | None) -> ExpectedError | None:
    """Return status 503 if `error` is a timeout or outage, 400 if invalid input, else `None`."""
    if message := describe_transient_error(error):
        log.warning("%s %r", message, error)
        return ExpectedError(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"{message} Try again in {RETRY_AFTER_SECONDS} seconds.",
            {"Retry-After": str(RETRY_AFTER_SECONDS)},
        )
    if message := describe_input_error(error):
        if not isinstance(error, InvalidInputError):
            log.warning("No field rejected a value that is out of range.", exc_info=error)
        return ExpectedError(HTTPStatus.BAD_REQUEST, message)
    return None
