"""Hospital permissions, shared by views, the REST API and websocket consumers."""

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from federation.hospitals.models import Hospital, Role


def get_visible_hospitals(user: User) -> QuerySet[Hospital]:
    if user.can_coordinate:
        return Hospital.objects.all()
    return Hospital.objects.filter(pk__in=user.hospital_roles.values("hospital"))


def can_manage_hospital(user: User, hospital: Hospital) -> bool:
    return user.is_superuser or (user.can_coordinate and hospital.registered_by_id == user.pk)


def has_role(user: User, hospital: Hospital, role: Role) -> bool:
    return hospital.members.filter(user=user, role=role).exists()


def access_hospital(
    user: User, pk: int, *, manage: bool = False, role: Role | None = None
) -> Hospital:
    """Return hospital `pk`, or raise `Http404` if it is not visible to `user`.

    Raises `PermissionDenied` if `manage` is set and `user` cannot manage the hospital, or if `user`
    lacks `role`.
    """
    hospital = get_object_or_404(get_visible_hospitals(user), pk=pk)
    if manage and not can_manage_hospital(user, hospital):
        raise PermissionDenied(
            f"Only the coordinator who registered {hospital} can perform this action."
        )
    if role and not has_role(user, hospital, role):
        raise PermissionDenied(f"Only a {role} of {hospital} can perform this action.")
    return hospital
