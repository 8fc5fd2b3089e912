"""Authentication of requests to `/worker/`, from their headers alone."""

from typing import TypedDict
from uuid import UUID

from starlette.exceptions import HTTPException
from starlette.requests import Request

from federation import protocol
from federation.common.tokens import compute_digest
from federation.hospitals.models import Hospital

MAX_VERSION_LENGTH = 9


class AttemptArguments(TypedDict):
    """The keyword arguments that identify an attempt in `federation.jobs.attempts`."""

    hospital: Hospital
    pk: UUID
    attempt: str


def require_protocol_version(request: Request) -> None:
    worker_version = request.headers.get(protocol.VERSION_HEADER, "")
    if worker_version == str(protocol.VERSION):
        return
    is_worker_newer = (
        worker_version.isdecimal()
        and len(worker_version) < MAX_VERSION_LENGTH
        and int(worker_version) > protocol.VERSION
    )
    raise HTTPException(
        426,
        f"The hub uses protocol {protocol.VERSION} "
        f"and this worker uses {worker_version[:MAX_VERSION_LENGTH]}. "
        f"Upgrade mammofed {'on the hub' if is_worker_newer else 'at this hospital'}.",
    )


def get_credential_digest(request: Request) -> str:
    return compute_digest(request.headers.get("Authorization", "").removeprefix("Bearer "))


def get_instance_id(request: Request) -> str:
    """Return the digest of the instance header of `request`, which has a fixed length."""
    return compute_digest(request.headers.get(protocol.INSTANCE_HEADER, ""))


def authenticate_hospital(request: Request) -> Hospital:
    require_protocol_version(request)
    try:
        return Hospital.objects.get(credential_digest=get_credential_digest(request))
    except Hospital.DoesNotExist:
        raise HTTPException(
            401,
            "The worker's credential is invalid: it was revoked, or the hospital enrolled again. "
            "Request a new token from the coordinator.",
        ) from None


def authenticate_attempt(request: Request) -> AttemptArguments:
    hospital = authenticate_hospital(request)
    attempt = request.headers.get(protocol.ATTEMPT_HEADER)
    if not attempt:
        raise HTTPException(400, f"The {protocol.ATTEMPT_HEADER} header is missing.")
    return {"hospital": hospital, "pk": request.path_params["job"], "attempt": attempt}
