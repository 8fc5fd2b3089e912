"""Find the hospital that an enrolment request is authorised for."""

from django.utils import timezone

from federation import protocol
from federation.common.errors import ConflictError
from federation.common.tokens import compute_digest
from federation.hospitals.models import Hospital


def lock_enrolling_hospital(enrolment: protocol.EnrolmentRequest, credential: str) -> Hospital:
    """Return the hospital of `enrolment` with its row locked, or raise `ConflictError`.

    A worker that did not receive or store the response can repeat its request until its first
    heartbeat. The token is already consumed, so the bearer `credential` authenticates the retry.
    """
    hospitals = Hospital.objects.select_for_update(no_key=True)
    hospital = hospitals.filter(
        token_digest=compute_digest(enrolment.token), token_expires_at__gt=timezone.now()
    ).first()
    if not hospital and compute_digest(credential) == enrolment.credential_digest:
        hospital = hospitals.filter(
            credential_digest=enrolment.credential_digest, last_seen_at=None
        ).first()
    if not hospital:
        raise ConflictError(
            "The enrolment token is invalid, used or expired. "
            "Request a new token from the coordinator."
        )
    # Names are compared because a hub's URL can change, and a rebuilt hub assigns other ids.
    expected_name = enrolment.expected_hospital
    if expected_name and expected_name.lower() != hospital.name.lower():
        raise ConflictError(
            f"The enrolment token is for {hospital.name}, but the data directory "
            f"is enrolled as {expected_name}. "
            f"The token is still valid. Use a token for {expected_name}, or another --home."
        )
    return hospital
