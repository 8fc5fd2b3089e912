"""Access control for studies. Every object that belongs to a study is authorised here."""

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from federation.hospitals.models import Hospital, Role
from federation.hospitals.permissions import access_hospital
from studies.core.models import Participation, Study, StudyMember, StudyRole


def get_visible_studies(user: User) -> QuerySet[Study]:
    return Study.objects.filter(members__user=user)


def is_study_coordinator(user: User, study: Study) -> bool:
    return study.members.filter(user=user, role=StudyRole.COORDINATOR).exists()


def access_study(user: User, pk: int, *, write: bool = False) -> Study:
    """Return study `pk`. Raise 404 if `user` is not a member, and 403 if a viewer sets `write`."""
    study = get_object_or_404(get_visible_studies(user), pk=pk)
    if write and not is_study_coordinator(user, study):
        raise PermissionDenied(f"Changing study {pk} requires its coordinator role.")
    return study


def access_member(user: User, *, study_id: int, member_id: int) -> StudyMember:
    """Return membership `member_id` for modification. `user` must coordinate `study_id`."""
    return get_object_or_404(access_study(user, study_id, write=True).members, pk=member_id)


def access_participation(user: User, *, hospital_id: int, study_id: int) -> Participation:
    """Return the participation of `hospital_id` in `study_id`. `user` must be its steward."""
    participations = access_hospital(user, hospital_id, role=Role.STEWARD).participations
    return get_object_or_404(participations, study=study_id)


def get_selectable_hospitals(user: User, study: Study | None) -> QuerySet[Hospital]:
    """Return the hospitals that `user` may assign to `study`.

    A user who is not a hub coordinator may keep or remove the study's hospitals, but add none.
    """
    hospitals = Hospital.objects.filter(is_repository=False)
    if user.can_coordinate:
        return hospitals
    if study is None:
        return hospitals.none()
    return hospitals.filter(participations__study=study)
