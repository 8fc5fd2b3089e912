"""Template rendering for the pages of a study."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from federation.web.views import UserRequest
from studies.core.models import Study
from studies.core.permissions import is_study_coordinator


def render_step(
    request: UserRequest, template: str, study: Study, step: str, **context: Any
) -> HttpResponse:
    """Render `template` below the navigation bar of `study`, with `step` marked as current."""
    base_context = {
        "study": study,
        "step": step,
        "can_write": is_study_coordinator(request.user, study),
    }
    return render(request, template, base_context | context)
