"""The hub's handlers for `mammofed worklist`.

Only the worker is authenticated: the hub trusts the clinician's username in the worker's request.
"""

from datetime import timedelta

from django.db import transaction

from federation import protocol
from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.hospitals.models import Hospital, Role
from studies.catalog.models import Image
from studies.curation.corrections import get_breast_images, select_covered_images
from studies.curation.models import CorrectionBasis, LabelDispute
from studies.review.fingerprints import compute_fingerprints
from studies.review.leases import acquire_review_leases, get_conflicting_leases, lock_review_queue
from studies.review.models import ReviewLease
from studies.review.selectors import get_open_review_requests, get_reviewable_outcomes
from studies.review.services import correct_label, find_changed_images, review_images
from training.outcomes import OUTCOMES

WORKLIST_LEASE_DURATION = timedelta(days=14)

type ImageDecision = tuple[Image, protocol.ReviewDecision]


@transaction.atomic
def create_worklist(hospital: Hospital, request: protocol.WorklistRequest) -> protocol.Worklist:
    """Lease up to `request.limit` pending images to `request.clinician`, and list them."""
    clinician = _get_clinician(hospital, request.clinician)
    images = acquire_review_leases(
        hospital=hospital,
        clinician=clinician,
        max_count=request.limit,
        duration=WORKLIST_LEASE_DURATION,
    )
    review_requests = get_open_review_requests(hospital).values_list("image", "decision__reason")
    request_reasons = dict(review_requests)
    fingerprints = compute_fingerprints(images, clinician)
    disputed_image_ids = _get_disputed_image_ids(hospital)
    outcomes_by_image = get_reviewable_outcomes(hospital, images)
    record_audit_event(clinician, "worklist.written", hospital, images=len(images))
    return protocol.Worklist(
        items=[
            protocol.WorklistItem(
                image=image.pseudonym,
                laterality=image.laterality,
                view_position=image.view_position,
                codes={
                    outcome.name: image.get_current_code(outcome)
                    for outcome in outcomes_by_image[image]
                },
                fingerprint=fingerprints[image],
                is_label_disputed=image.pk in disputed_image_ids,
                requested_reason=protocol.DecisionReason(request_reasons[image.pk])
                if image.pk in request_reasons
                else None,
            )
            for image in images
        ]
    )


@transaction.atomic
def record_worklist_decisions(
    hospital: Hospital, message: protocol.ReviewDecisionsRequest
) -> protocol.ReviewDecisionsResponse:
    """Record the decisions and corrections in `message`. Idempotent.

    Images that are absent, or leased to another clinician, are skipped and listed in the response.
    A new correction is also skipped if its image has changed since the worklist was written.
    A correction of an outcome that is not reviewable is ignored, and its outcome is listed.
    """
    clinician = _get_clinician(hospital, message.clinician)
    lock_review_queue(hospital)
    pseudonyms = [review.image for review in message.decisions]
    image_by_pseudonym = _get_reviewable_images(hospital, clinician, pseudonyms)
    image_decisions = [
        (image_by_pseudonym[review.image], review)
        for review in message.decisions
        if review.image in image_by_pseudonym
    ]
    image_decisions, ignored_outcomes = _remove_unreviewable_corrections(hospital, image_decisions)
    _validate_corrections(image_decisions)
    changed_images = _find_changed_images(hospital, image_decisions, clinician)
    refused_images = {
        image
        for image, review in image_decisions
        if image in changed_images
        and any(_is_new_correction(image, *item) for item in review.corrections.items())
    }
    image_decisions = [item for item in image_decisions if item[0] not in refused_images]
    corrected_images = _apply_corrections(image_decisions, changed_images, clinician)
    reason_by_image = _select_new_decisions(hospital, image_decisions, changed_images)
    review_images(reason_by_image=reason_by_image, changed_images=changed_images, actor=clinician)
    recorded_count = len(corrected_images | reason_by_image.keys())
    return protocol.ReviewDecisionsResponse(
        recorded_count=recorded_count,
        unchanged_count=len(image_decisions) - recorded_count,
        ignored_outcomes=sorted(ignored_outcomes),
        changed_images=sorted(image.pseudonym for image in refused_images),
        skipped_images=[
            pseudonym for pseudonym in pseudonyms if pseudonym not in image_by_pseudonym
        ],
    )


def _remove_unreviewable_corrections(
    hospital: Hospital, image_decisions: list[ImageDecision]
) -> tuple[list[ImageDecision], set[str]]:
    """Return `image_decisions` without corrections of unreviewable outcomes, and those outcomes."""
    outcomes_by_image = get_reviewable_outcomes(hospital, (image for image, _ in image_decisions))
    remaining: list[ImageDecision] = []
    ignored_outcomes: set[str] = set()
    for image, review in image_decisions:
        unreviewable_names = OUTCOMES.keys() - {item.name for item in outcomes_by_image[image]}
        corrections = {
            name: code
            for name, code in review.corrections.items()
            if name not in unreviewable_names
        }
        ignored_outcomes |= review.corrections.keys() - corrections.keys()
        if review.reason or corrections:
            remaining.append((image, review.model_copy(update={"corrections": corrections})))
    return remaining, ignored_outcomes


def _get_disputed_image_ids(hospital: Hospital) -> set[int]:
    disputes = LabelDispute.objects.filter(image__hospital=hospital)
    return set(disputes.values_list("image", flat=True))


def _find_changed_images(
    hospital: Hospital, image_decisions: list[ImageDecision], clinician: User
) -> set[Image]:
    """Return the images in `image_decisions` whose labels may have changed since the export."""
    fingerprints = {image: review.fingerprint for image, review in image_decisions}
    leases = ReviewLease.objects.filter(clinician=clinician).exclude(fingerprint="")
    # A row with neither a fingerprint nor a leased fingerprint may predate the dispute.
    unverified_ids = _get_disputed_image_ids(hospital) - set(leases.values_list("image", flat=True))
    return find_changed_images(fingerprints, clinician) | {
        image
        for image, fingerprint in fingerprints.items()
        if not fingerprint and image.pk in unverified_ids
    }


def _get_reviewable_images(
    hospital: Hospital, clinician: User, pseudonyms: list[str]
) -> dict[str, Image]:
    images = hospital.images.filter(is_present=True, pseudonym__in=pseudonyms)
    images = images.exclude(review_lease__in=get_conflicting_leases(clinician))
    return {image.pseudonym: image for image in images.select_related("hospital")}


def _select_new_decisions(
    hospital: Hospital, image_decisions: list[ImageDecision], changed_images: set[Image]
) -> dict[Image, str]:
    """Return the reason of each of `image_decisions` that needs to be recorded.

    A decision is recorded if it is a change, or resolves a review request or a dispute.
    """
    requested_image_ids = set(get_open_review_requests(hospital).values_list("image", flat=True))
    disputed_image_ids = _get_disputed_image_ids(hospital) - {image.pk for image in changed_images}
    return {
        image: review.reason
        for image, review in image_decisions
        if review.reason
        and (
            review.reason != image.review_reason
            or image.pk in requested_image_ids
            or (image.pk in disputed_image_ids and review.reason in protocol.KEEP_REASONS)
        )
    }


def _is_new_correction(image: Image, outcome_name: str, code: int) -> bool:
    if code != image.get_current_code(OUTCOMES[outcome_name]):
        return True
    return image.label_disputes.filter(outcome_name=outcome_name).exists()


def _apply_corrections(
    image_decisions: list[ImageDecision], changed_images: set[Image], clinician: User
) -> set[Image]:
    """Record each correction in `image_decisions` that is a change; return the corrected images."""
    corrected_images = set()
    for image, review in image_decisions:
        if image in changed_images:
            continue
        for name, code in review.corrections.items():
            # The correction of another view of the same breast may have updated this image.
            image.refresh_from_db(fields=["corrected_codes"])
            if _is_new_correction(image, name, code):
                correct_label(
                    image=image,
                    outcome=OUTCOMES[name],
                    code=code,
                    basis=CorrectionBasis.WORKLIST,
                    actor=clinician,
                    fingerprint=review.fingerprint,
                )
                corrected_images.add(image)
    return corrected_images


def _validate_corrections(image_decisions: list[ImageDecision]) -> None:
    """Raise `ConflictError` if `image_decisions` has an unknown outcome or conflicting codes.

    Two codes conflict if they differ for one breast in one exam.
    """
    breast_images = get_breast_images(
        [image for image, review in image_decisions if review.corrections]
    )
    first_corrections: dict[tuple[str, Image], protocol.ReviewDecision] = {}
    for image, review in image_decisions:
        for name, code in review.corrections.items():
            if name not in OUTCOMES:
                raise ConflictError(f"The outcome {name} is unknown. Nothing was recorded.")
            exam_images = breast_images[image]
            if not image.has_exam_id:
                exam_images = select_covered_images(image, exam_images, name)
            first_correction = first_corrections.setdefault((name, exam_images[0]), review)
            if first_correction.corrections[name] != code:
                first_id = protocol.ID_PREFIX + first_correction.image
                second_id = protocol.ID_PREFIX + review.image
                raise ConflictError(
                    f"{first_id} and {second_id} show one breast in one exam, "
                    f"but are corrected to different {OUTCOMES[name].title}. Nothing was recorded."
                )


def _get_clinician(hospital: Hospital, username: str) -> User:
    clinicians = hospital.members.filter(role=Role.CLINICIAN, user__is_active=True)
    if member := clinicians.filter(user__username=username).first():
        return member.user
    raise ConflictError(
        f"User {username} is not an active clinician of {hospital}. "
        "The hospital's steward can invite clinicians."
    )
