from django.core.exceptions import PermissionDenied
from django.shortcuts import get_object_or_404

from federation.accounts.models import User


def require_coordinator(user: User) -> None:
    if not user.can_coordinate:
        raise PermissionDenied("This action requires the coordinator role.")


def require_administrator(user: User) -> None:
    if not user.is_superuser:
        raise PermissionDenied("This action requires the hub's administrator role.")


def access_account(user: User, pk: int) -> User:
    require_administrator(user)
    return get_object_or_404(User, pk=pk)
