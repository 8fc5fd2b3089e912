"""Record and undo decisions on images, and update the columns that are derived from them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Max, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from federation.common.errors import ConflictError
from federation.protocol import EXCLUDE_REASONS, KEEP_REASONS
from federation.runtime.locks import acquire_locks
from studies.catalog.models import Image
from studies.catalog.revisions import bump_revisions
from studies.core.models import Study
from studies.curation.corrections import record_reviewed_labels, update_corrections
from studies.curation.models import (
    DECISION_REASON_LABELS,
    Decision,
    DecisionAction,
    DecisionImage,
    LabelDispute,
)

MAX_DECISION_IMAGES = 50_000
# Above this limit, an audit record stores the image count instead of the pseudonyms.
MAX_AUDITED_IMAGES = 100


@transaction.atomic
def record_decision(
    *, images: QuerySet[Image], study: Study | None, actor: User, **fields: Any
) -> Decision:
    """Create one `Decision` on `images`, other than a correction, with `fields` as its columns.

    The decision is a coordinator's in `study`, or a clinician's if `study` is None.
    """
    image_ids = list(images.order_by().values_list("pk", flat=True)[: MAX_DECISION_IMAGES + 1])
    if not 0 < len(image_ids) <= MAX_DECISION_IMAGES:
        raise ConflictError(
            f"images has {len(image_ids):,} entries; expected 1 to {MAX_DECISION_IMAGES:,}."
        )
    _validate_reason(fields["action"], fields["reason"])
    decision = Decision.objects.create(study=study, by=actor, image_count=len(image_ids), **fields)
    DecisionImage.objects.bulk_create(
        [DecisionImage(decision=decision, image_id=image_id) for image_id in image_ids],
        batch_size=5000,
    )
    _update_derived_columns(decision)
    _audit_decision(actor, "decision.made", decision, _get_audited_images(decision))
    return decision


@transaction.atomic
def record_correction(
    *, images: Sequence[Image], outcome_name: str, code: int, basis: str, actor: User
) -> Decision:
    """Set `code` for `outcome_name` on `images`, valid while their records are unchanged."""
    decision = Decision.objects.create(
        by=actor,
        image_count=len(images),
        action=DecisionAction.CORRECT,
        outcome_name=outcome_name,
        code=code,
        basis=basis,
    )
    DecisionImage.objects.bulk_create(
        DecisionImage(decision=decision, image=image) for image in images
    )
    record_reviewed_labels(decision, images, outcome_name)
    _update_derived_columns(decision)
    _audit_decision(actor, "decision.made", decision, _get_audited_images(decision))
    return decision


@transaction.atomic
def record_review_decisions(
    *, reasons: Mapping[Image, str], changed_images: Collection[Image] = (), actor: User
) -> list[Decision]:
    """Record a clinician's decision on each image in `reasons`, so each can be undone separately.

    The image's reason determines whether the action is `KEEP` or `EXCLUDE`. Keeping an image
    accepts the table's code for its disputed labels, unless it is in `changed_images`, whose labels
    the clinician has not seen.
    """
    decisions = Decision.objects.bulk_create(
        Decision(
            by=actor,
            image_count=1,
            reason=reason,
            action=DecisionAction.KEEP if reason in KEEP_REASONS else DecisionAction.EXCLUDE,
        )
        for reason in reasons.values()
    )
    decision_by_image = dict(zip(reasons, decisions, strict=True))
    DecisionImage.objects.bulk_create(
        DecisionImage(decision=decision, image=image)
        for image, decision in decision_by_image.items()
    )
    bump_revisions({image.hospital_id for image in reasons})
    _update_review_columns(Image.objects.filter(pk__in=[image.pk for image in reasons]))
    _accept_disputed_labels(
        {
            image: decision
            for image, decision in decision_by_image.items()
            if decision.action == DecisionAction.KEEP and image not in changed_images
        }
    )
    for image, decision in decision_by_image.items():
        _audit_decision(actor, "decision.made", decision, [(image.hospital_id, image.pseudonym)])
    return decisions


@transaction.atomic
def undo_decision(*, decision: Decision, actor: User) -> None:
    """Mark `decision` as undone, so that the previous decision applies. Its row is retained."""
    acquire_locks(hospitals=decision.decision_images.values_list("image__hospital", flat=True))
    not_undone = Decision.objects.filter(pk=decision.pk, undone_at=None)
    if not not_undone.update(undone_at=timezone.now(), undone_by=actor):
        raise ConflictError(f"Decision {decision.pk} has already been undone.")
    decision.refresh_from_db()
    _update_derived_columns(decision)
    _audit_decision(actor, "decision.undone", decision, _get_audited_images(decision))


def get_decision_history(image: Image, study: Study | None) -> QuerySet[Decision]:
    """Return the decisions on `image` by clinicians and by the coordinators of `study`.

    Corrections are included only for the outcome of `study`.
    """
    is_visible = Q(study=None)
    if study:
        is_visible &= Q(outcome_name__in=["", study.outcome_name])
        is_visible |= Q(study=study)
    decisions = Decision.objects.filter(is_visible, decision_images__image=image)
    return decisions.select_related("by", "undone_by")


def _accept_disputed_labels(decision_by_image: Mapping[Image, Decision]) -> None:
    disputes = list(
        LabelDispute.objects.filter(image__in=list(decision_by_image)).select_related("image")
    )
    for dispute in disputes:
        record_reviewed_labels(
            decision_by_image[dispute.image], [dispute.image], dispute.outcome_name
        )
    if disputes:
        update_corrections(Image.objects.filter(pk__in=[dispute.image_id for dispute in disputes]))


def _validate_reason(action: str, reason: str) -> None:
    valid_reasons = KEEP_REASONS if action == DecisionAction.KEEP else EXCLUDE_REASONS
    if reason not in valid_reasons:
        labels = ", ".join(DECISION_REASON_LABELS[valid].lower() for valid in valid_reasons)
        raise ConflictError(
            f'The reason "{reason}" is invalid for the action "{action}". Choose one of: {labels}.'
        )


def _get_audited_images(decision: Decision) -> list[tuple[int, str]]:
    """Return (hospital id, pseudonym) for up to `MAX_AUDITED_IMAGES` images of `decision`."""
    rows = decision.decision_images.values_list("image__hospital", "image__pseudonym")
    return list(rows[:MAX_AUDITED_IMAGES])


def _audit_decision(
    actor: User, action: str, decision: Decision, audited_images: list[tuple[int, str]]
) -> None:
    """Write the audit record, scoped to the study of `decision` or else to its hospital."""
    first_hospital_id, _ = audited_images[0]
    hospital_id = None if decision.study_id else first_hospital_id
    pseudonyms = [pseudonym for _, pseudonym in audited_images]
    images = pseudonyms if decision.image_count <= MAX_AUDITED_IMAGES else decision.image_count
    record_audit_event(
        actor, action, decision, hospital=hospital_id, images=images, note=decision.note
    )


def _update_derived_columns(decision: Decision) -> None:
    images = Image.objects.filter(pk__in=decision.decision_images.values("image"))
    bump_revisions(images.values_list("hospital", flat=True).distinct())
    if decision.study:
        _update_active_decisions(images, decision.study)
        return
    if decision.action != DecisionAction.CORRECT:
        _update_review_columns(images)
    update_corrections(Image.objects.filter(pk__in=decision.reviewed_labels.values("image")))


def _update_review_columns(images: QuerySet[Image]) -> None:
    """Copy `review_reason` and `reviewed_at` from the latest review of each of `images`."""
    decisions = _get_clinician_decisions().filter(decision_images__image=OuterRef("pk"))
    latest_review = decisions.exclude(action=DecisionAction.CORRECT)[:1]
    images.update(
        review_reason=Coalesce(Subquery(latest_review.values("reason")), Value("")),
        reviewed_at=Subquery(latest_review.values("at")),
    )


def _update_active_decisions(images: QuerySet[Image], study: Study) -> None:
    """Set `active_in_study` on the latest decision in `study` for each of `images`."""
    links = DecisionImage.objects.filter(image__in=images, decision__study=study)
    links.exclude(active_in_study=None).update(active_in_study=None)
    latest = links.filter(decision__undone_at=None).values("image").annotate(latest_id=Max("pk"))
    DecisionImage.objects.filter(pk__in=latest.values("latest_id")).update(active_in_study=study)


def _get_clinician_decisions() -> QuerySet[Decision]:
    """Return the clinicians' decisions that are not undone, latest first."""
    return Decision.objects.filter(study=None, undone_at=None)
