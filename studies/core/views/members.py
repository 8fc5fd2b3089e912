"""Views that list and change the members of a study."""

from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from federation.accounts.views import handle_invitation_form
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core.members import change_role, remove_member
from studies.core.models import StudyRole
from studies.core.permissions import access_member, access_study, get_visible_studies
from studies.core.rendering import render_step


@never_cache
def list_members(request: UserRequest, pk: int) -> HttpResponse:
    """List the members of study `pk`. A POST creates an invitation."""
    study = access_study(request.user, pk, write=request.method == "POST")
    context = handle_invitation_form(request, "study", study, StudyRole.choices[::-1])
    context["members"] = study.members.select_related("user").order_by("role", "user__username")
    return render_step(request, "core/members.html", study, "members", **context)


@require_POST
def change_member(request: UserRequest, pk: int, member: int) -> HttpResponse:
    """Assign the posted `role` to `member`, or remove `member` if no valid role is posted."""
    membership = access_member(request.user, study_id=pk, member_id=member)
    role = request.POST.get("role", "")
    with add_conflicts_to_messages(request):
        if role in StudyRole.values:
            change_role(member=membership, role=role, actor=request.user)
        else:
            remove_member(member=membership, actor=request.user)
    is_member = get_visible_studies(request.user).filter(pk=pk).exists()
    return redirect("study-members", pk) if is_member else redirect("home")
