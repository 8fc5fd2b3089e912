from typing import Any, cast

from allauth.account.decorators import reauthentication_required
from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.models import SocialAccount
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST
from knox.models import AuthToken

from federation.accounts import invitations, services
from federation.accounts.forms import AccountForm, EmailForm, InvitationForm, TokenForm
from federation.accounts.models import User
from federation.accounts.permissions import access_account, require_administrator
from federation.web.views import UserRequest, add_conflicts_to_messages, redirect_to_referrer


def show_account(request: UserRequest) -> HttpResponse:
    context = {
        "is_mfa_enabled": is_mfa_enabled(request.user),
        "is_oidc_connected": SocialAccount.objects.filter(user=request.user).exists(),
    }
    return render(request, "accounts/account.html", context)


@reauthentication_required(enabled=lambda request: request.user.has_usable_password())  # type: ignore[untyped-decorator]
def change_email(request: UserRequest) -> HttpResponse:
    """Change the user's email address.

    The address receives password resets, so this view requires reauthentication.
    """
    form = EmailForm(request.POST or None, initial={"email": request.user.email})
    if form.is_valid():
        services.change_email(user=request.user, **form.cleaned_data)
        return redirect("account")
    return render(request, "accounts/email.html", {"form": form})


@never_cache
def manage_api_tokens(request: UserRequest) -> HttpResponse:
    form = TokenForm(request.POST or None)
    new_token = None
    if form.is_valid():
        new_token = services.create_api_token(user=request.user, **form.cleaned_data)
    tokens = AuthToken.objects.filter(user=request.user).order_by("-created")
    context = {"form": form, "new_token": new_token, "tokens": tokens}
    return render(request, "accounts/api_tokens.html", context)


@require_POST
def revoke_api_token(request: UserRequest, key: str) -> HttpResponse:
    services.revoke_api_token(user=request.user, key=key)
    messages.success(request, "The token no longer works.")
    return redirect("api-tokens")


def handle_invitation_form(
    request: UserRequest, scope: str, subject: Any, roles: Any
) -> dict[str, Any]:
    """Create an invitation to `subject` if `request` submits a valid form.

    Returns the context of `accounts/_invitation_panel.html`.
    """
    form = InvitationForm(request.POST or None, roles=roles)
    created_invitation = None
    if form.is_valid():
        created_invitation = invitations.create_invitation(
            invitation_type=f"{scope}.{form.cleaned_data['role']}",
            subject=subject,
            actor=request.user,
            email=form.cleaned_data["email"],
        )
        form = InvitationForm(None, roles=roles)
    # A hub invitation's subject is its sender, and administrators see each other's invitations.
    subject_filter = None if scope == "hub" else subject
    return {
        "invitation_form": form,
        "created_invitation": created_invitation,
        "invitations": invitations.get_pending_invitations(scope, subject_filter),
    }


@login_not_required
@never_cache
def accept_invitation(request: HttpRequest, token: str) -> HttpResponse:
    invitation = invitations.access_invitation(token)
    form = None
    if not request.user.is_authenticated:
        form = AccountForm(request.POST or None, initial={"email": invitation.email})
    if request.method == "POST" and (form is None or form.is_valid()):
        with add_conflicts_to_messages(request):
            with transaction.atomic():
                user = cast(User, form.save() if form else request.user)
                next_url = invitations.accept_invitation(invitation=invitation, user=user)
            if form:
                login(request, user)
            return redirect(next_url)
    context = {"title": invitations.format_invitation_title(invitation), "form": form}
    return render(request, "accounts/invitation.html", context)


@require_POST
def withdraw_invitation(request: UserRequest, pk: int) -> HttpResponse:
    invitations.withdraw_invitation(pk=pk, actor=request.user)
    messages.success(request, "That link no longer works.")
    return redirect_to_referrer(request, fallback_url=reverse("home"))


@never_cache
def manage_users(request: UserRequest) -> HttpResponse:
    require_administrator(request.user)
    context = handle_invitation_form(request, "hub", request.user, [("coordinator", "Coordinator")])
    accounts = User.objects.order_by("username").prefetch_related("hospital_roles__hospital")
    return render(request, "accounts/users.html", context | {"accounts": accounts})


@require_POST
def set_account_active(request: UserRequest, pk: int) -> HttpResponse:
    user = access_account(request.user, pk)
    is_active = "active" in request.POST
    with add_conflicts_to_messages(request):
        services.set_account_active(user=user, is_active=is_active, actor=request.user)
    return redirect("people")
