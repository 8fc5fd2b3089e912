"""Acceptance ids. This module is the worker API's `ConsentSource`."""

from federation import protocol
from federation.hospitals.models import Hospital
from federation.hospitals.revocations import compute_grant_id
from studies.core.models import Participation


def compute_acceptance_id(participation: Participation) -> str:
    """Return the id of the acceptance of `participation`, whose `accepted_at` must be set.

    The id is derived, so that it is unchanged after restoring a backup of release 0.2.1.
    """
    if not participation.accepted_at:
        raise ValueError(f"accepted_at of {participation} is None; expected a time.")
    timestamp = participation.accepted_at.timestamp()
    return compute_grant_id(
        f"acceptance {participation.study_id} {participation.hospital_id} {timestamp:.6f}"
    )


def compute_withdrawal_id(acceptance_id: str) -> str:
    """Return the id that is revoked with `acceptance_id` when the steward leaves the study."""
    return compute_grant_id(f"leaving {acceptance_id}")


def list_acceptances(hospital: Hospital) -> list[protocol.Acceptance]:
    return [
        protocol.Acceptance(
            id=compute_acceptance_id(participation),
            study=participation.study_id,
            outcome=participation.accepted_outcome,
            test_only=participation.accepted_test_only,
        )
        for participation in hospital.participations.exclude(accepted_at=None).order_by("pk")
    ]


def has_unconfirmed_hospital(study_id: int) -> bool:
    return Participation.objects.filter(
        study=study_id,
        test_only=False,
        accepted_at__isnull=False,
        hospital__unconfirmed_since__isnull=False,
    ).exists()
