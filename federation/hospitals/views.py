from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from federation.accounts.permissions import require_coordinator
from federation.accounts.views import handle_invitation_form
from federation.hospitals import members, services
from federation.hospitals.enrolment_instructions import EnrolmentInstructions
from federation.hospitals.forms import HospitalForm
from federation.hospitals.models import Role
from federation.hospitals.permissions import access_hospital, has_role
from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest, add_conflicts_to_messages


@never_cache
def register_hospital(request: UserRequest) -> HttpResponse:
    require_coordinator(request.user)
    form = HospitalForm(request.POST or None)
    if form.is_valid():
        with add_conflicts_to_form(form):
            instructions = services.register_hospital(**form.cleaned_data, actor=request.user)
            return _render_instructions(request, instructions)
    return render(request, "hospitals/register.html", {"form": form})


@never_cache
@require_POST
def issue_token(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk, manage=True)
    return _render_instructions(
        request, services.issue_token(hospital=hospital, actor=request.user)
    )


def _render_instructions(request: UserRequest, instructions: EnrolmentInstructions) -> HttpResponse:
    context = {"instructions": instructions, "hospital": instructions.hospital}
    return render(request, "hospitals/enrolment_instructions.html", context)


@require_POST
def revoke_hospital(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk, manage=True)
    services.revoke_hospital(hospital=hospital, actor=request.user)
    messages.success(request, f"{hospital} is shut out until it enrols again.")
    return redirect(hospital)


@never_cache
def manage_members(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk, role=Role.STEWARD)
    context = handle_invitation_form(request, "hospital", hospital, Role.choices) | {
        "hospital": hospital,
        "members": hospital.members.select_related("user").order_by("-role", "user__username"),
    }
    return render(request, "hospitals/members.html", context)


@require_POST
def remove_member(request: UserRequest, pk: int, member: int) -> HttpResponse:
    hospital = access_hospital(request.user, pk, role=Role.STEWARD)
    membership = get_object_or_404(hospital.members, pk=member)
    with add_conflicts_to_messages(request):
        members.remove_member(member=membership, actor=request.user)
        messages.success(request, f"{membership.user} is no longer a {membership.role} here.")
    is_steward = has_role(request.user, hospital, Role.STEWARD)
    return redirect("hospital-members", pk) if is_steward else redirect("home")
