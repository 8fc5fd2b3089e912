"""Queries on a hospital's review queue and on its clinicians' decisions."""

from collections.abc import Iterable

from django.db.models import OuterRef, Q, QuerySet, Subquery

from federation.hospitals.models import Hospital
from studies.catalog.indexing import get_accepted_outcomes
from studies.catalog.models import Image
from studies.core.models import Study
from studies.curation.models import Decision, DecisionAction, DecisionImage
from studies.curation.rule_attributes import build_unreviewed_condition
from studies.curation.selection import Selection
from training.outcomes import DEFAULT_OUTCOME, Outcome


def get_reviewable_outcomes(
    hospital: Hospital, images: Iterable[Image]
) -> dict[Image, list[Outcome]]:
    """Return the outcomes that a clinician may see and correct, for each of `images`.

    An outcome must be indexed, and either be the default outcome or be accepted by `hospital`.
    """
    names = {DEFAULT_OUTCOME.name, *get_accepted_outcomes(hospital)}
    return {
        image: [outcome for outcome in image.outcomes if outcome.name in names] for image in images
    }


def get_accepted_studies(hospital: Hospital) -> QuerySet[Study]:
    return Study.objects.filter(
        participations__hospital=hospital, participations__accepted_at__isnull=False
    )


def get_pending_images(hospital: Hospital) -> QuerySet[Image]:
    """Return the images of `hospital` that an accepted study excludes only pending review."""
    return get_images_pending_in_studies(hospital, get_accepted_studies(hospital))


def get_images_pending_in_studies(hospital: Hospital, studies: Iterable[Study]) -> QuerySet[Image]:
    is_pending = Q(pk__in=[])
    for study in studies:
        selection = Selection(study)
        is_pending |= Q(pk__in=selection.get_images_awaiting_review(hospital).values("pk"))
    return hospital.images.filter(is_pending).order_by("pk")


def get_open_review_requests(hospital: Hospital) -> QuerySet[DecisionImage]:
    """Return the coordinators' review requests at `hospital` that no clinician has resolved."""
    is_open = build_unreviewed_condition("image__reviewed_at", "decision__at")
    return get_all_review_requests(hospital).filter(
        is_open, active_in_study__in=get_accepted_studies(hospital)
    )


def get_all_review_requests(hospital: Hospital) -> QuerySet[DecisionImage]:
    return DecisionImage.objects.filter(
        image__hospital=hospital, decision__action=DecisionAction.REVIEW
    )


def get_clinician_decisions(hospital: Hospital) -> QuerySet[Decision]:
    """Return the clinicians' decisions at `hospital`, newest first.

    Each decision is annotated with `first_image_id` and `first_image_pseudonym`.
    """
    first_image = DecisionImage.objects.filter(decision=OuterRef("pk")).order_by("image")[:1]
    return (
        Decision.objects.filter(study=None, decision_images__image__hospital=hospital)
        .distinct()
        .select_related("by", "undone_by")
        .annotate(
            first_image_id=Subquery(first_image.values("image")),
            first_image_pseudonym=Subquery(first_image.values("image__pseudonym")),
        )
        .order_by("-pk")
    )
