from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from federation.accounts.models import User
from federation.hospitals.models import Role
from federation.hospitals.permissions import (
    access_hospital,
    can_manage_hospital,
    get_visible_hospitals,
    has_role,
)
from federation.web.views import UserRequest
from studies.catalog.counts import NO_CODE
from studies.catalog.indexing import request_index
from studies.catalog.selectors import get_hospital_overview, get_hospital_overviews
from training.outcomes import DEFAULT_OUTCOME


def build_hospital_list_context(user: User) -> dict[str, Any]:
    return {
        "overviews": get_hospital_overviews(get_visible_hospitals(user)),
        "columns": [*DEFAULT_OUTCOME.code_names.values(), NO_CODE],
    }


def list_hospitals(request: UserRequest) -> HttpResponse:
    return render(request, "catalog/hospitals.html", build_hospital_list_context(request.user))


def show_hospital(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk)
    is_steward = has_role(request.user, hospital, Role.STEWARD)
    participations = (
        hospital.participations.select_related("study__created_by") if is_steward else []
    )
    context = {
        "hospital": hospital,
        "overview": get_hospital_overview(hospital),
        "can_manage": can_manage_hospital(request.user, hospital),
        "is_steward": is_steward,
        "is_clinician": has_role(request.user, hospital, Role.CLINICIAN),
        "has_clinicians": hospital.members.filter(role=Role.CLINICIAN).exists(),
        "participations": participations,
        "outcome_titles": sorted(
            {participation.study.outcome.title for participation in participations}
        ),
    }
    return render(request, "catalog/hospital.html", context)


@require_POST
def reindex_hospital(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk)
    request_index(hospital=hospital, actor=request.user)
    return redirect(hospital)
