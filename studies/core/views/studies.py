"""Views that list, create and show studies, and set their hospitals."""

from django.http import HttpResponse
from django.shortcuts import redirect, render

from federation.accounts.permissions import require_coordinator
from federation.hospitals.models import Role
from federation.hospitals.permissions import get_visible_hospitals
from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest
from studies.core import services
from studies.core.forms import HospitalsForm, StudyForm
from studies.core.permissions import access_study, get_selectable_hospitals, get_visible_studies
from studies.core.rendering import render_step
from studies.core.selectors import get_participation_overviews


def list_studies(request: UserRequest) -> HttpResponse:
    """List the studies of `request.user`, or redirect a hospital-only user to the role's page."""
    studies = get_visible_studies(request.user).prefetch_related("participations__hospital")
    # The steward role sorts first, because the steward's page also links to the review queue.
    membership = request.user.hospital_roles.order_by("-role").first()
    if membership and not studies and not request.user.can_coordinate:
        url_name = "hospital" if membership.role == Role.STEWARD else "review"
        return redirect(url_name, membership.hospital_id)
    context = {"studies": studies, "has_hospitals": get_visible_hospitals(request.user).exists()}
    return render(request, "core/studies.html", context)


def create_study(request: UserRequest) -> HttpResponse:
    require_coordinator(request.user)
    hospitals = get_selectable_hospitals(request.user, None).select_related("inventory")
    form = StudyForm(request.POST or None, hospitals=hospitals)
    if form.is_valid():
        with add_conflicts_to_form(form):
            study = services.create_study(
                name=form.cleaned_data["name"],
                description=form.cleaned_data["description"],
                hospitals=form.selected_hospitals,
                actor=request.user,
            )
            return redirect(study)
    return render(request, "core/create.html", {"form": form})


def show_study(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    rows = get_participation_overviews(study)
    return render_step(request, "core/study.html", study, "hospitals", rows=rows)


def edit_study_hospitals(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk, write=True)
    hospitals = get_selectable_hospitals(request.user, study).select_related("inventory")
    form = HospitalsForm(request.POST or None, hospitals=hospitals, study=study)
    if form.is_valid():
        with add_conflicts_to_form(form):
            services.set_study_hospitals(
                study=study, hospitals=form.selected_hospitals, actor=request.user
            )
            return redirect(study)
    return render_step(request, "core/choose.html", study, "hospitals", form=form)
