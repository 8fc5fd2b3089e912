"""Services that add, change and remove the members of a study."""

from functools import partial

from django.db import transaction

from federation.accounts.invitations import InvitationType
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.runtime.locks import acquire_locks
from studies.core.models import Study, StudyMember, StudyRole
from studies.core.permissions import access_study


def build_invitation_type(role: StudyRole) -> InvitationType:
    """Return the invitation type that grants `role` in a study."""

    def grant_role(user: User, study: Study) -> str:
        member, is_new = study.members.get_or_create(user=user, defaults={"role": role})
        if is_new:
            record_audit_event(user, "study.joined", study, role=role)
        elif role == StudyRole.COORDINATOR:  # An invitation never demotes a member.
            change_role(member=member, role=role, actor=user)
        return study.get_absolute_url()

    access_for_write = partial(access_study, write=True)
    return InvitationType(
        f"a {role} of the study {{}}", Study.objects.all, access_for_write, grant_role
    )


@transaction.atomic
def change_role(*, member: StudyMember, role: str, actor: User) -> None:
    if role != StudyRole.COORDINATOR:
        _require_another_coordinator(member)
    member.role = role
    member.save(update_fields=["role"])
    record_audit_event(actor, "study.role_changed", member.study, user=str(member.user), role=role)


@transaction.atomic
def remove_member(*, member: StudyMember, actor: User) -> None:
    """Delete `member`. The user's decisions and runs are retained."""
    _require_another_coordinator(member)
    record_audit_event(actor, "study.member_removed", member.study, user=str(member.user))
    member.delete()


def _require_another_coordinator(member: StudyMember) -> None:
    acquire_locks(studies=[member.study_id])
    study = member.study
    if not study.members.filter(role=StudyRole.COORDINATOR).exclude(pk=member.pk).exists():
        raise ConflictError(f"{study} requires a coordinator. Invite another coordinator first.")
