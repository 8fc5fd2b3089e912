from datetime import timedelta

from allauth.account.models import EmailAddress
from django.db import transaction
from django.shortcuts import get_object_or_404
from django.urls import reverse
from knox.models import AuthToken

from federation.accounts.invitations import InvitationType
from federation.accounts.models import User
from federation.accounts.permissions import access_account
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError


@transaction.atomic
def create_api_token(*, user: User, days: int = 30) -> str:
    """Return a new API token for `user` that expires after `days`.

    Only the token's digest is stored, so the caller must display the token immediately.
    """
    token: str = AuthToken.objects.create(user, expiry=timedelta(days))[1]
    record_audit_event(user, "api_token.created", user, days=days)
    return token


@transaction.atomic
def revoke_api_token(*, user: User, key: str) -> None:
    get_object_or_404(AuthToken, user=user, token_key=key).delete()
    record_audit_event(user, "api_token.revoked", user)


@transaction.atomic
def change_email(*, user: User, email: str) -> None:
    User.objects.filter(pk=user.pk).update(email=email)
    # Otherwise allauth would still send password resets to the previous address.
    EmailAddress.objects.filter(user=user).delete()
    record_audit_event(user, "account.email_changed", user)


@transaction.atomic
def set_account_active(*, user: User, is_active: bool, actor: User) -> None:
    """Set `user.is_active`. An inactive user retains roles and history but has no access."""
    if user == actor:
        raise ConflictError("You cannot deactivate your own account.")
    User.objects.filter(pk=user.pk).update(is_active=is_active)
    record_audit_event(actor, "account.switched_on" if is_active else "account.switched_off", user)


def record_login(user: User, **_: object) -> None:
    record_audit_event(user, "account.signed_in", user)


def _grant_coordinator_role(user: User, administrator: User) -> str:
    User.objects.filter(pk=user.pk).update(is_coordinator=True)
    record_audit_event(administrator, "account.made_coordinator", user)
    return reverse("home")


COORDINATOR_INVITATION_TYPE = InvitationType(
    "a coordinator on this hub", User.objects.all, access_account, _grant_coordinator_role
)
