"""The hospital lifecycle: registration, enrolment, rotation and revocation."""

from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from federation import protocol
from federation.accounts.invitations import create_invitation, get_pending_invitations
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.common.tokens import compute_digest, generate_token
from federation.hospitals.broker_users import sync_broker_users
from federation.hospitals.enrolment_instructions import EnrolmentInstructions
from federation.hospitals.enrolment_tokens import lock_enrolling_hospital
from federation.hospitals.models import Hospital, Role
from federation.hospitals.revocations import compute_grant_id, record_revocation
from federation.web.updates import publish_update

TOKEN_LIFETIME = timedelta(days=7)
HOSPITALS_TOPIC = "hospitals"
NO_TOKEN = {"token_digest": "", "token_expires_at": None}
NO_WORKER = {
    "last_seen_at": None,
    "worker_instance": "",
    "duplicate_seen_at": None,
    "unconfirmed_since": None,
}
NO_CREDENTIALS = {"credential_digest": "", "broker_digest": "", **NO_WORKER}


@transaction.atomic
def register_hospital(*, name: str, description: str = "", actor: User) -> EnrolmentInstructions:
    try:
        hospital = Hospital.objects.create(name=name, description=description, registered_by=actor)
    except IntegrityError:
        raise ConflictError(f"A hospital named {name} is registered already.") from None
    record_audit_event(actor, "hospital.registered", hospital)
    return issue_token(hospital=hospital, actor=actor)


@transaction.atomic
def issue_token(*, hospital: Hospital, actor: User) -> EnrolmentInstructions:
    """Replace the enrolment token of `hospital`.

    The hospital's credentials remain valid until the new token is used.
    """
    token = generate_token()
    expires_at = timezone.now() + TOKEN_LIFETIME
    _replace_secrets(hospital, token_digest=compute_digest(token), token_expires_at=expires_at)
    hospital.refresh_from_db()
    record_audit_event(actor, "hospital.token_issued", hospital)
    return EnrolmentInstructions(hospital, token, expires_at)


@transaction.atomic
def enrol_hospital(
    *, enrolment: protocol.EnrolmentRequest, credential: str = ""
) -> protocol.EnrolmentResponse:
    now = timezone.now()
    hospital = lock_enrolling_hospital(enrolment, credential)
    _replace_secrets(
        hospital,
        credential_digest=enrolment.credential_digest,
        broker_digest=enrolment.broker_digest,
        enrolled_at=now,
        **NO_TOKEN,
        **NO_WORKER,
        **enrolment.policy.model_dump(),
    )
    if not enrolment.expected_hospital:
        # A new data directory is not an outdated copy, so its settings supersede the last report.
        Hospital.objects.filter(pk=hospital.pk).update(last_report=None)
    get_pending_invitations("hospital", hospital).filter(invited_by=None).delete()
    steward_link = None
    if not (enrolment.policy.is_repository or hospital.members.filter(role=Role.STEWARD).exists()):
        steward_link = create_invitation(
            invitation_type="hospital.steward", subject=hospital, actor=None
        ).link
    record_audit_event(None, "hospital.enrolled", hospital, **enrolment.policy.model_dump())
    return protocol.EnrolmentResponse(
        hospital_id=hospital.pk, hospital=hospital.name, steward_link=steward_link
    )


@transaction.atomic
def rotate_credentials(*, hospital: Hospital, message: protocol.Credentials) -> None:
    """Replace the credentials of `hospital` with `message`, unless they changed concurrently."""
    queryset = Hospital.objects.filter(pk=hospital.pk, credential_digest=hospital.credential_digest)
    if not queryset.select_for_update(no_key=True).first():
        raise ConflictError("The worker's credentials were revoked or replaced concurrently.")
    _replace_secrets(hospital, **message.model_dump())
    record_audit_event(None, "hospital.credentials_rotated", hospital)


@transaction.atomic
def revoke_hospital(*, hospital: Hospital, actor: User) -> None:
    """Invalidate the hub and Redis credentials of `hospital` until it enrols again."""
    _replace_secrets(hospital, **NO_TOKEN, **NO_CREDENTIALS)
    get_pending_invitations("hospital", hospital).delete()
    hospital.refresh_from_db()
    record_audit_event(actor, "hospital.revoked", hospital)


def revoke_restored_secrets(grant_ids: set[str], **_: object) -> None:
    """Invalidate each credential and enrolment token that is among the revoked `grant_ids`."""
    for hospital in Hospital.objects.order_by("pk"):
        if compute_secret_id(hospital.token_digest) in grant_ids:
            _replace_secrets(hospital, **NO_TOKEN)
        if compute_secret_id(hospital.credential_digest) in grant_ids:
            _replace_secrets(hospital, **NO_CREDENTIALS)
            record_audit_event(None, "hospital.revoked", hospital, after_restore=True)


def compute_secret_id(digest: str) -> str:
    """Return the grant id of the credential or enrolment token whose digest is `digest`."""
    return compute_grant_id(f"secret {digest}")


def _replace_secrets(hospital: Hospital, **fields: object) -> None:
    """Update `fields` of `hospital`, and record the revocation of each secret that they replace."""
    queryset = Hospital.objects.filter(pk=hospital.pk)
    locked_hospital = queryset.select_for_update(no_key=True).get()
    for name in ("token_digest", "credential_digest"):
        old_digest = getattr(locked_hospital, name)
        if old_digest and fields.get(name, old_digest) != old_digest:
            record_revocation(compute_secret_id(old_digest))
    queryset.update(**fields)
    if "broker_digest" in fields:
        transaction.on_commit(sync_broker_users)
    publish_update(HOSPITALS_TOPIC)
