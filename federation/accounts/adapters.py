"""Adapters that override django-allauth's default authentication behaviour."""

import base64
import hashlib
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from cryptography.fernet import Fernet
from django.conf import settings
from django.http import Http404, HttpRequest
from django.urls import resolve

from federation.accounts.invitations import access_invitation
from federation.common.tokens import compute_digest
from federation.web.links import build_absolute_url


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: str) -> str:
        # allauth's default key includes the Host header, whose port an attacker could vary.
        return compute_digest(credentials.get("username", "").lower())

    def get_reset_password_from_key_url(self, key: str) -> str:
        return build_absolute_url("account_reset_password_from_key", *key.split("-", 1))

    def add_message(
        self, request: HttpRequest, level: int, template: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if template not in ("account/messages/logged_in.txt", "account/messages/logged_out.txt"):
            super().add_message(request, level, template, *args, **kwargs)


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        """Allow OIDC signup only if the `next` URL of `sociallogin` is a valid invitation."""
        try:
            url_match = resolve(sociallogin.state.get("next") or "")
            return url_match.url_name == "invitation" and bool(
                access_invitation(url_match.kwargs["token"])
            )
        except Http404:
            return False


class MfaAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    """Encrypts TOTP secrets, which cannot be hashed, with a key stored outside the database."""

    def encrypt(self, text: str) -> str:
        return _build_cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return _build_cipher().decrypt(encrypted_text).decode()


def _build_cipher() -> Fernet:
    key = hashlib.sha256(settings.HUB.get_secret("totp").encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
