"""Helpers for the Django views of every app."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from federation.common.errors import ConflictError
from federation.runtime.auth_user import AuthUser


class UserRequest(HttpRequest):
    """A request that `LoginRequiredMiddleware` has authenticated."""

    user: AuthUser


@contextmanager
def add_conflicts_to_messages(request: HttpRequest) -> Iterator[None]:
    """Catch a conflict error and add its text to the error messages of `request`."""
    try:
        yield
    except ConflictError as error:
        messages.error(request, str(error))


def redirect_to_referrer(request: HttpRequest, *, fallback_url: str) -> HttpResponse:
    """Redirect to the `Referer` URL, query included, if it is on this host, or `fallback_url`."""
    referrer = request.headers.get("Referer", "")
    is_same_host = url_has_allowed_host_and_scheme(referrer, request.get_host())
    return redirect(referrer if is_same_host else fallback_url)
