"""Compile a study's rules into the SQL annotations `label` and `exclusion_reason`.

Both read only the rule attributes, so they apply to images and to `ImageCountBucket` rows alike.
"""

from collections.abc import Sequence
from typing import Any

from django.db.models import Case, CharField, F, IntegerField, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce, Concat

from federation.protocol import EXCLUDE_REASONS, KEEP_REASONS
from preprocessing.reasons import FLAGS, Reason
from studies.curation.exclusion_reasons import (
    AWAITING_PREFIX,
    CLINICIAN_PREFIX,
    COORDINATOR_PREFIX,
    LABEL_DISPUTED,
    LOW_RESOLUTION,
    MISSING_LABEL_REASONS,
    NOT_EXCLUDED,
    OTHER_VIEW,
    PATIENT_IMPLANT,
    SENT_TO_REVIEW,
    SMALL_HOSPITAL,
    UNUSABLE_REASONS,
)
from studies.curation.models import AllowedViews, DecisionAction, RuleEffect, Rules
from studies.curation.rule_attributes import build_reason_condition
from studies.curation.rules import get_reasons_with_effect
from training.outcomes import Outcome


def annotate_label(queryset: QuerySet[Any], *, outcome: Outcome, curated: bool) -> QuerySet[Any]:
    """Annotate `queryset` with the training `label`, and its source alias `effective_code`.

    Clinicians' corrections apply only if `curated` is true.
    """
    effective_code = Coalesce("corrected_code", "code") if curated else F("code")
    clauses = [
        When(effective_code=extra.code, then=extra.trains_as) for extra in outcome.extra_codes
    ]
    annotated: QuerySet[Any] = queryset.alias(effective_code=effective_code).annotate(
        label=Case(*clauses, default="effective_code", output_field=IntegerField())
    )
    return annotated


def annotate_exclusion_reason(
    queryset: QuerySet[Any],
    *,
    rules: Rules,
    outcome: Outcome,
    curated: bool,
    small_hospital_ids: Sequence[int],
) -> QuerySet[Any]:
    """Add `exclusion_reason` to a `queryset` from `annotate_label`, using the first match.

    `small_hospital_ids` are the hospitals that have fewer included images than `rules.min_images`.
    """
    clauses = _build_reason_code_clauses(UNUSABLE_REASONS)
    if curated:
        clauses += _build_decision_clauses()
        clauses += _build_restoration_clauses(small_hospital_ids)
        clauses += _build_exclusion_rule_clauses(rules, outcome)
        clauses += _build_minimum_standard_clauses(rules)
        clauses += _build_review_rule_clauses(rules, outcome)
        if small_hospital_ids:
            clauses.append(When(hospital__in=small_hospital_ids, then=Value(SMALL_HOSPITAL)))
    else:
        clauses += _build_reason_code_clauses(MISSING_LABEL_REASONS)
    annotated: QuerySet[Any] = queryset.annotate(
        exclusion_reason=Case(*clauses, default=Value(NOT_EXCLUDED), output_field=CharField())
    )
    return annotated


def _build_reason_code_clauses(reasons: Sequence[Reason]) -> list[When]:
    return [When(build_reason_condition(reason), then=Value(reason.value)) for reason in reasons]


def _build_decision_clauses() -> list[When]:
    """Return the clauses that take precedence over a coordinator's restoration.

    A coordinator cannot override a clinician's exclusion, but can request another review.
    """
    clauses = [When(coordinator_action=DecisionAction.REVIEW, then=Value(SENT_TO_REVIEW))]
    for reason in MISSING_LABEL_REASONS:
        is_uncorrected = build_reason_condition(reason) & Q(
            corrected_code=None, is_label_disputed=False
        )
        clauses.append(When(is_uncorrected, then=Value(reason.value)))
    clinician_reason = Concat(Value(CLINICIAN_PREFIX), "review_reason")
    clauses.append(When(review_reason__in=EXCLUDE_REASONS, then=clinician_reason))
    coordinator_reason = Concat(Value(COORDINATOR_PREFIX), "coordinator_reason")
    clauses.append(When(coordinator_action=DecisionAction.EXCLUDE, then=coordinator_reason))
    clauses.append(When(is_label_disputed=True, then=Value(LABEL_DISPUTED)))
    return clauses


def _build_restoration_clauses(small_hospital_ids: Sequence[int]) -> list[When]:
    """Return the clauses that exempt a restored image from every rule except `min_images`."""
    is_restored = Q(coordinator_action=DecisionAction.KEEP)
    clauses = []
    if small_hospital_ids:
        is_at_small_hospital = Q(hospital__in=small_hospital_ids)
        clauses.append(When(is_restored & is_at_small_hospital, then=Value(SMALL_HOSPITAL)))
    clauses.append(When(is_restored, then=Value(NOT_EXCLUDED)))
    return clauses


def _build_exclusion_rule_clauses(rules: Rules, outcome: Outcome) -> list[When]:
    clauses = [
        When(_build_rule_condition(reason, outcome), then=Value(reason.value))
        for reason in get_reasons_with_effect(rules, outcome, RuleEffect.EXCLUDE)
    ]
    if rules.implant == RuleEffect.EXCLUDE:
        clauses.append(When(has_implant=True, then=Value(PATIENT_IMPLANT)))
        if rules.suspected_implant == RuleEffect.EXCLUDE:
            clauses.append(When(may_have_implant=True, then=Value(PATIENT_IMPLANT)))
    return clauses


def _build_minimum_standard_clauses(rules: Rules) -> list[When]:
    clauses = [When(longer_side__lt=rules.min_pixels, then=Value(LOW_RESOLUTION))]
    if rules.views != AllowedViews.ANY:
        view_positions = ["CC", "MLO"] if rules.views == AllowedViews.STATED else [rules.views]
        clauses.append(When(~Q(view_position__in=view_positions), then=Value(OTHER_VIEW)))
    return clauses


def _build_review_rule_clauses(rules: Rules, outcome: Outcome) -> list[When]:
    return [
        When(_build_rule_condition(flag, outcome), then=Value(AWAITING_PREFIX + flag))
        for flag in get_reasons_with_effect(rules, outcome, RuleEffect.REVIEW)
    ]


def _build_rule_condition(reason: Reason, outcome: Outcome) -> Q:
    """Return the condition under which the rule for `reason` applies.

    A corrected code overrides the label table, and a clinician's "keep" overrides a flag.
    """
    for extra in outcome.extra_codes:
        if reason == extra.reason:
            return Q(effective_code=extra.code)
    if reason in FLAGS:
        return build_reason_condition(reason) & ~Q(review_reason__in=KEEP_REASONS)
    return build_reason_condition(reason)
