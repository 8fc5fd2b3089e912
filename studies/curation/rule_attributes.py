"""The attributes of an image that a study's rules read.

Images with equal attributes have the same label and exclusion reason under any rules.
"""

from collections.abc import Collection
from typing import Any

from django.db.models import (
    BooleanField,
    Case,
    ExpressionWrapper,
    F,
    FilteredRelation,
    Q,
    QuerySet,
    Value,
    When,
)
from django.db.models.functions import Coalesce, Greatest
from django.db.models.lookups import GreaterThan

from federation.protocol import KEEP_REASONS, DecisionReason
from preprocessing.reasons import LABEL_REASONS, Reason
from studies.catalog.expressions import build_label_aliases
from studies.catalog.models import Image
from studies.catalog.reasons import encode_reasons
from studies.core.models import Study
from studies.curation.models import DecisionAction, DecisionImage, LabelDispute

# The attributes that are columns of `Image`.
STORED_ATTRIBUTES = (
    "hospital_id",
    "reason_bits",
    "review_reason",
    "view_position",
    "scanner_make",
    "scanner_model",
)
# The attributes that `get_images_with_rule_attributes` adds as aliases.
DERIVED_ATTRIBUTES = (
    "code",
    "corrected_code",
    "outcome_reason_bits",
    "longer_side",
    "coordinator_action",
    "coordinator_reason",
    "has_implant",
    "may_have_implant",
    "is_label_disputed",
)


def build_reason_condition(*reasons: Reason) -> Q:
    """Return the condition that an image has any of `reasons`.

    For one of `LABEL_REASONS`, the queryset needs the aliases of `build_label_aliases`.
    """
    bits_by_field = {
        "reason_bits": encode_reasons(set(reasons) - LABEL_REASONS),
        "outcome_reason_bits": encode_reasons(set(reasons) & LABEL_REASONS),
    }
    condition = Q()
    for field_name, bits in bits_by_field.items():
        if bits:
            condition |= Q(GreaterThan(F(field_name).bitand(bits), 0))
    return condition


def build_unreviewed_condition(reviewed_at_field: str, requested_at_field: str) -> Q:
    """Return the condition that `reviewed_at_field` is null or precedes `requested_at_field`."""
    is_never_reviewed = Q(**{reviewed_at_field: None})
    return is_never_reviewed | Q(**{f"{reviewed_at_field}__lt": F(requested_at_field)})


def get_images_with_rule_attributes(study: Study, hospital_ids: Collection[int]) -> QuerySet[Any]:
    """Return the present images of `hospital_ids`, with `DERIVED_ATTRIBUTES` as aliases."""
    images = Image.objects.filter(hospital__in=hospital_ids, is_present=True)
    latest_decision = FilteredRelation(
        "decision_images", condition=Q(decision_images__active_in_study=study.pk)
    )
    disputes = LabelDispute.objects.filter(outcome_name=study.outcome_name)
    return images.annotate(latest_decision=latest_decision).alias(
        **build_label_aliases(study.outcome),
        longer_side=Greatest("rows", "columns"),
        coordinator_action=_build_coordinator_action(),
        coordinator_reason=Coalesce("latest_decision__decision__reason", Value("")),
        has_implant=ExpressionWrapper(
            _build_implant_condition(study, hospital_ids), BooleanField()
        ),
        is_label_disputed=ExpressionWrapper(Q(pk__in=disputes.values("image")), BooleanField()),
        may_have_implant=ExpressionWrapper(
            _build_suspected_implant_condition(hospital_ids), BooleanField()
        ),
    )


def _build_coordinator_action() -> Case:
    """Return the action of `latest_decision`, or "" if it is absent or a completed review."""
    is_review_request = Q(latest_decision__decision__action=DecisionAction.REVIEW)
    is_unreviewed = build_unreviewed_condition("reviewed_at", "latest_decision__decision__at")
    return Case(
        When(is_review_request & ~is_unreviewed, then=Value("")),
        default=Coalesce("latest_decision__decision__action", Value("")),
    )


def _build_implant_condition(study: Study, hospital_ids: Collection[int]) -> Q:
    """Return the condition that a reason code or a decision marks the patient's implant."""
    implant_images = _get_images_with_reason(hospital_ids).filter(
        build_reason_condition(Reason.IMPLANT) | Q(review_reason=DecisionReason.IMPLANT)
    )
    implant_exclusions = DecisionImage.objects.filter(
        active_in_study=study,
        decision__action=DecisionAction.EXCLUDE,
        decision__reason=DecisionReason.IMPLANT,
    )
    has_implant_image = Q(patient__in=implant_images.values("patient"))
    return has_implant_image | Q(patient__in=implant_exclusions.values("image__patient"))


def _build_suspected_implant_condition(hospital_ids: Collection[int]) -> Q:
    """Return the condition that the patient has an implant flag that no clinician has cleared."""
    flagged_images = (
        _get_images_with_reason(hospital_ids)
        .filter(build_reason_condition(Reason.SUSPECTED_IMPLANT))
        .exclude(review_reason__in=KEEP_REASONS)
    )
    return Q(patient__in=flagged_images.values("patient"))


def _get_images_with_reason(hospital_ids: Collection[int]) -> QuerySet[Image]:
    # Withdrawn images are included, because they are still evidence of the patient's implant.
    return Image.objects.filter(Image.HAS_REASON, hospital__in=hospital_ids)
