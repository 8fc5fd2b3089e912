"""Views that show a study's images, and record and undo decisions on them."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from federation.common.errors import ConflictError
from federation.protocol import MAX_PREVIEWS
from federation.web.views import UserRequest, add_conflicts_to_messages, redirect_to_referrer
from studies.catalog.reasons import get_reason_label
from studies.core.models import Study
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.curation import decisions, viewer
from studies.curation.exclusion_reasons import (
    NOT_EXCLUDED,
    format_exclusion_reason,
    get_exclusion_label,
)
from studies.curation.filters import ImageFilter
from studies.curation.forms import DecisionForm
from studies.curation.models import Decision, DecisionAction
from studies.curation.pagination import FilteredImageSequence
from studies.curation.permissions import access_decision, access_study_image
from studies.curation.previews import fetch_inspection, fetch_previews
from studies.curation.selection import Selection, get_image_status, get_study_images

MAX_PATIENT_IMAGE_LINKS = 12


def show_gallery(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    filters = ImageFilter(request.GET, study=study)
    page = Paginator(FilteredImageSequence(filters), MAX_PREVIEWS).get_page(request.GET.get("page"))
    outcome = study.outcome
    cards = [
        (
            image,
            outcome.format_code(image.get_current_code(outcome)),
            get_image_status(image.exclusion_reason),
            get_exclusion_label(image.exclusion_reason, outcome),
        )
        for image in page
    ]
    context = {"form": filters.form, "page": page, "cards": cards, "decision_form": DecisionForm()}
    return render_step(request, "curation/gallery.html", study, "curate", **context)


@never_cache
def show_gallery_previews(request: UserRequest, pk: int) -> HttpResponse:
    """Render the previews of the image ids in the `images` query parameter."""
    study = access_study(request.user, pk)
    form = DecisionForm(request.GET)
    form.is_valid()  # Fills `cleaned_data`. Only the `images` field is used.
    image_ids = form.cleaned_data.get("images", [])[:MAX_PREVIEWS]
    images = list(get_study_images(study).filter(pk__in=image_ids).select_related("hospital"))
    previews = fetch_previews(study=study, images=images, actor=request.user)
    return render(request, "curation/gallery.html#previews", {"previews": previews})


@require_POST
def submit_decision(request: UserRequest, pk: int) -> HttpResponse:
    """Record a decision in study `pk` on the posted `images`.

    If `everything` is set, the decision applies to all images that match the query string.
    """
    study = access_study(request.user, pk, write=True)
    form = DecisionForm(request.POST)
    with add_conflicts_to_messages(request):
        if not form.is_valid():
            raise ConflictError("A reason is required, and note is limited to 300 characters.")
        fields = form.cleaned_data
        if fields["everything"]:
            images = ImageFilter(request.GET, study=study).images
        else:
            images = get_study_images(study).filter(pk__in=fields["images"])
        decision = decisions.record_decision(
            images=images,
            study=study,
            actor=request.user,
            action=fields["action"],
            reason=fields["ground"],
            note=fields["note"],
        )
        image_count = decision.image_count
        messages.success(request, f"{decision}, for {image_count:,} image{pluralize(image_count)}.")
        if decision.action == DecisionAction.KEEP:
            _warn_if_images_excluded(request, study, decision)
    return redirect_to_referrer(request, fallback_url=reverse("gallery", args=[pk]))


def show_image(request: UserRequest, pk: int, image: int) -> HttpResponse:
    study, study_image = access_study_image(request.user, study_id=pk, image_id=image)
    patient_images = get_study_images(study).filter(patient=study_image.patient)
    outcome = study.outcome
    code_names: dict[Any, str] = outcome.code_names
    context = {
        "image": study_image,
        "current_code_name": code_names.get(study_image.get_current_code(outcome)),
        "indexed_code_name": code_names.get(study_image.codes.get(outcome.name)),
        "is_corrected": study_image.corrected_codes.get(outcome.name) is not None,
        "reason_labels": [
            get_reason_label(reason, outcome) for reason in study_image.get_reasons(outcome)
        ],
        "status": get_image_status(study_image.exclusion_reason),
        "status_label": format_exclusion_reason(study_image.exclusion_reason, outcome),
        "pipeline_steps": viewer.describe_pipeline_steps(study_image, None),
        "history": decisions.get_decision_history(study_image, study),
        "patient_images": patient_images.exclude(pk=study_image.pk)[:MAX_PATIENT_IMAGE_LINKS],
        "decision_form": DecisionForm(),
    }
    return render_step(request, "curation/image.html", study, "curate", **context)


@never_cache
def show_closeup(request: UserRequest, pk: int, image: int) -> HttpResponse:
    study, study_image = access_study_image(request.user, study_id=pk, image_id=image)
    inspection = fetch_inspection(image=study_image, study=study, actor=request.user)
    context = viewer.build_viewer_context(inspection, apply_hanging=False)
    context["pipeline_steps"] = viewer.describe_pipeline_steps(study_image, inspection.closeup)
    return render(request, "curation/image.html#closeup", context)


@require_POST
def undo_decision(request: UserRequest, pk: int) -> HttpResponse:
    decision = access_decision(request.user, pk)
    with add_conflicts_to_messages(request):
        decisions.undo_decision(decision=decision, actor=request.user)
        messages.success(request, f"Undone. {decision}.")
    return redirect_to_referrer(request, fallback_url=reverse("home"))


def _warn_if_images_excluded(request: UserRequest, study: Study, decision: Decision) -> None:
    images = Selection(study).images.filter(pk__in=decision.decision_images.values("image"))
    excluded_count = images.exclude(exclusion_reason=NOT_EXCLUDED).count()
    if excluded_count:
        messages.warning(
            request,
            f"Still out: {excluded_count:,}. What cannot be used, or what a clinician has "
            "excluded, cannot be restored. You can send it to review.",
        )
