"""Single-use links that grant a role. Each app registers its types in `invitation_types`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from federation.accounts.models import Invitation, User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.common.tokens import compute_digest, generate_token
from federation.mail.outbox import send_email
from federation.web.links import build_absolute_url

INVITATION_LIFETIME = timedelta(days=14)


@dataclass(frozen=True)
class InvitationType:
    title_template: str
    """A format string with a placeholder for the subject, such as "a steward of {}"."""
    get_subjects: Callable[[], QuerySet[Any]]
    access_subject: Callable[[User, int], Any]
    """Returns the subject if the user may invite to it; raises `Http404` or `PermissionDenied`."""
    grant_role: Callable[[User, Any], str]
    """Grants the role on the subject to the user, and returns the URL to redirect to."""


invitation_types: dict[str, InvitationType] = {}
"""Keyed by "<scope>.<role>", the value of `Invitation.invitation_type`."""


@dataclass(frozen=True)
class CreatedInvitation:
    """A new invitation. Only its token's digest is stored, so `link` cannot be shown again."""

    id: int
    title: str
    link: str
    expires_at: datetime
    sent_to: str


def create_invitation(
    *, invitation_type: str, subject: Any, actor: User | None, email: str = ""
) -> CreatedInvitation:
    """Create an invitation to `subject`, and send its link to `email` if that is set.

    With `email`, call this outside a transaction, because it blocks on the SMTP server.
    """
    token = generate_token()
    with transaction.atomic():
        invitation = Invitation.objects.create(
            invitation_type=invitation_type,
            subject_id=subject.pk,
            email=email,
            invited_by=actor,
            token_digest=compute_digest(token),
            expires_at=timezone.now() + INVITATION_LIFETIME,
        )
        record_audit_event(actor, "invitation.made", subject, offer=invitation_type, email=email)
    title = format_invitation_title(invitation)
    link = build_absolute_url("invitation", token)
    body = f"{actor} invites you to be {title}.\n\nThis link works once, for 14 days:\n{link}"
    is_sent = send_email(email, subject=f"You are invited to be {title}", body=body)
    sent_to = email if is_sent else ""
    return CreatedInvitation(invitation.pk, title, link, invitation.expires_at, sent_to)


def format_invitation_title(invitation: Invitation) -> str:
    return _get_type(invitation).title_template.format(_get_subject(invitation))


def get_pending_invitations(scope: str = "", subject: Any = None) -> QuerySet[Invitation]:
    """Return the unexpired invitations, filtered by `scope` and `subject` if they are set."""
    invitations = Invitation.objects.filter(
        invitation_type__startswith=scope, expires_at__gt=timezone.now()
    )
    return invitations.filter(subject_id=subject.pk) if subject else invitations


def access_invitation(token: str) -> Invitation:
    """Return the pending invitation for `token`.

    Raises `Http404` if `token` matches no invitation, or if the sender is no longer permitted to
    send the invitation.
    """
    invitation = get_object_or_404(get_pending_invitations(), token_digest=compute_digest(token))
    sender = invitation.invited_by
    if not sender:
        return invitation
    with suppress(PermissionDenied):
        if sender.is_active and _get_type(invitation).access_subject(sender, invitation.subject_id):
            return invitation
    raise Http404


@transaction.atomic
def accept_invitation(*, invitation: Invitation, user: User) -> str:
    """Consume `invitation`, grant its role to `user`, and return the URL to redirect to."""
    deleted_count, _ = Invitation.objects.filter(pk=invitation.pk).delete()
    if not deleted_count:
        raise ConflictError("The invitation has been used already.")
    return _get_type(invitation).grant_role(user, _get_subject(invitation))


@transaction.atomic
def withdraw_invitation(*, pk: int, actor: User) -> None:
    invitation = get_object_or_404(Invitation, pk=pk)
    subject = _get_type(invitation).access_subject(actor, invitation.subject_id)
    record_audit_event(actor, "invitation.withdrawn", subject, offer=invitation.invitation_type)
    invitation.delete()


def _get_type(invitation: Invitation) -> InvitationType:
    return invitation_types[invitation.invitation_type]


def _get_subject(invitation: Invitation) -> Any:
    return _get_type(invitation).get_subjects().get(pk=invitation.subject_id)
