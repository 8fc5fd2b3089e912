"""Hospital membership. Only a hospital's stewards grant and remove its roles."""

from functools import partial

from django.db import transaction

from federation.accounts.invitations import InvitationType
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.hospitals.models import Hospital, HospitalMember, Role
from federation.hospitals.permissions import access_hospital
from federation.runtime.locks import acquire_locks


def build_invitation_type(role: Role) -> InvitationType:
    def grant_role(user: User, hospital: Hospital) -> str:
        appoint_member(hospital=hospital, user=user, role=role)
        return hospital.get_absolute_url()

    access_subject = partial(access_hospital, role=Role.STEWARD)
    return InvitationType(f"a {role} of {{}}", Hospital.objects.all, access_subject, grant_role)


@transaction.atomic
def appoint_member(*, hospital: Hospital, user: User, role: Role) -> None:
    if user.hospital_roles.exclude(hospital=hospital).exists():
        raise ConflictError(
            f"{user} belongs to another hospital. Use a separate account for {hospital}."
        )
    _, is_created = hospital.members.get_or_create(user=user, role=role)
    if is_created:
        record_audit_event(user, "hospital.joined", hospital, role=role)


@transaction.atomic
def remove_member(*, member: HospitalMember, actor: User) -> None:
    """Delete `member`, unless it is the last steward. The user's review decisions are retained."""
    acquire_locks(hospitals=[member.hospital_id])
    hospital = member.hospital
    if not hospital.members.filter(role=Role.STEWARD).exclude(pk=member.pk).exists():
        raise ConflictError(
            f"{hospital} requires at least one steward. Invite another steward first."
        )
    record_audit_event(
        actor, "hospital.dismissed", hospital, user=str(member.user), role=member.role
    )
    member.delete()
