"""Views in which a steward accepts or leaves a study."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core import services
from studies.core.permissions import access_participation


@require_POST
def accept_study(request: UserRequest, hospital: int, study: int) -> HttpResponse:
    participation = access_participation(request.user, hospital_id=hospital, study_id=study)
    with add_conflicts_to_messages(request):
        services.accept_study(
            participation=participation, actor=request.user, terms_digest=request.POST.get("terms")
        )
        messages.success(request, f"{participation.hospital} has joined {participation.study}.")
    return redirect(participation.hospital)


@require_POST
def leave_study(request: UserRequest, hospital: int, study: int) -> HttpResponse:
    participation = access_participation(request.user, hospital_id=hospital, study_id=study)
    with add_conflicts_to_messages(request):
        services.leave_study(participation=participation, actor=request.user)
        messages.success(
            request, f"{participation.hospital} takes no part in {participation.study}."
        )
    return redirect(participation.hospital)
