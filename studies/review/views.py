import re
import shlex
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from federation.protocol import EXCLUDE_REASONS
from federation.web.views import UserRequest
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.curation import viewer
from studies.curation.decisions import get_decision_history
from studies.curation.models import DECISION_REASON_LABELS
from studies.curation.previews import fetch_inspection, get_preview_unavailable_reason
from studies.review.hanging import build_hanging, get_patient_images
from studies.review.image_labels import get_image_labels
from studies.review.permissions import access_image, access_review_queue
from studies.review.progress import compute_review_progress
from studies.review.selectors import (
    get_accepted_studies,
    get_clinician_decisions,
    get_images_pending_in_studies,
    get_open_review_requests,
)
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES, Outcome

DECISIONS_PER_PAGE = 50
# `re.escape` also escapes spaces and hyphens, which makes an HTML pattern invalid.
_SPECIAL_CHARACTER = re.compile(r"[\\^$.*+?()\[\]{}|]")


def show_review_progress(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    progress_rows = compute_review_progress(study)
    context = {
        "progress_rows": progress_rows,
        "pending_count": sum(progress.pending_count for progress in progress_rows),
    }
    return render_step(request, "review/progress.html", study, "review", **context)


def show_review_queue(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_review_queue(request.user, pk)
    studies = list(get_accepted_studies(hospital))
    outcome_names = {study.outcome_name for study in studies} or {DEFAULT_OUTCOME.name}
    context = {
        "hospital": hospital,
        "pending_count": get_images_pending_in_studies(hospital, studies).count(),
        "correction_forms": [
            _build_correction_form(outcome)
            for name, outcome in OUTCOMES.items()
            if name in outcome_names
        ],
        "preview_unavailable_reason": get_preview_unavailable_reason(hospital),
        "write_command": _format_worklist_command("write", str(request.user)),
        "read_command": _format_worklist_command("read", str(request.user)),
        "exclusion_choices": [
            (reason, DECISION_REASON_LABELS[reason]) for reason in EXCLUDE_REASONS
        ],
    }
    return render(request, "review/queue.html", context)


@never_cache
def show_review_case(request: UserRequest, pk: int) -> HttpResponse:
    """Render the queue's fragment for image `pk`: viewer, flags, requests, history and hanging."""
    image = access_image(request.user, pk)
    labels = get_image_labels(image, request.user)
    inspection = fetch_inspection(
        image=image, study=None, actor=request.user, related_images=get_patient_images(image)
    )
    review_requests = get_open_review_requests(image.hospital).filter(image=image)
    context = viewer.build_viewer_context(inspection, apply_hanging=True) | {
        "labels": labels,
        "flags": viewer.describe_flags(image),
        "review_requests": review_requests.select_related("decision"),
        "hanging_slots": build_hanging(inspection.related_previews),
        "active_decisions": get_decision_history(image, None).filter(undone_at=None),
    }
    return render(request, "review/queue.html#case", context)


@never_cache
def show_image_viewer(request: UserRequest, pk: int) -> HttpResponse:
    """Render only the viewer for image `pk`, when a clinician selects it in the hanging."""
    inspection = fetch_inspection(
        image=access_image(request.user, pk), study=None, actor=request.user
    )
    return render(
        request,
        "curation/_viewer.html",
        viewer.build_viewer_context(inspection, apply_hanging=True),
    )


def list_review_decisions(request: UserRequest, pk: int) -> HttpResponse:
    hospital = access_review_queue(request.user, pk)
    paginator = Paginator(get_clinician_decisions(hospital), DECISIONS_PER_PAGE)
    page = paginator.get_page(request.GET.get("page"))
    return render(request, "review/decisions.html", {"hospital": hospital, "page": page})


def _build_correction_form(outcome: Outcome) -> dict[str, Any]:
    """Return `outcome` with the attributes of the input element for its corrected value."""
    names = list(outcome.code_names.values())
    return {
        "outcome": outcome,
        "pattern": "|".join(_SPECIAL_CHARACTER.sub(r"\\\g<0>", name) for name in names),
        "max_length": max(map(len, names)),
        "input_mode": "numeric" if "".join(names).isdecimal() else "text",
    }


def _format_worklist_command(subcommand: str, username: str) -> str:
    return shlex.join(["mammofed", "worklist", subcommand, "worklist.csv", "--clinician", username])
