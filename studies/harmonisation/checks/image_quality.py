"""Report each hospital's quality issues, and whether curation includes the affected images."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.db.models import Sum

from federation.hospitals.models import Hospital
from federation.web.cache import get_or_compute
from preprocessing.reasons import Reason, Status
from studies.catalog.reasons import decode_outcome_reasons
from studies.curation.selection import Selection, get_image_status
from studies.harmonisation.findings import HarmonisationFinding, Severity, format_list
from training.outcomes import Outcome

ISSUE_DESCRIPTIONS = {
    Reason.IMPLANT: "implants",
    Reason.SUSPECTED_IMPLANT: "suspected implants that no tag declares",
    Reason.SUSPECTED_CLIPS: "suspected surgical clips",
    Reason.BAD_SCAN: "suspected bad scans",
    Reason.UNCERTAIN_MASK: "uncertain masks",
    Reason.TAG_CONFLICT: "tags that disagree with the pixels",
}
STATUS_DESCRIPTIONS = {
    Status.EXCLUDED: "excluded",
    Status.FLAGGED: "awaiting review",
    Status.OK: "included",
}


@dataclass
class IssueCounts:
    """Counts of one hospital's images that have one quality issue."""

    by_status: Counter[Status] = field(default_factory=Counter)
    reviewed_count: int = 0
    """The number of included images that a clinician has reviewed."""


def check_image_quality(selection: Selection) -> Iterator[HarmonisationFinding]:
    issue_counts = _count_issues(selection)
    descriptions = _describe_issues(selection.outcome)
    for selection_counts in selection.hospital_counts:
        for reason, description in descriptions.items():
            if counts := issue_counts.get((selection_counts.hospital.pk, reason)):
                yield _build_finding(selection_counts.hospital, reason, description, counts)


def _describe_issues(outcome: Outcome) -> dict[Reason, str]:
    """Return the description of each reported reason code for `outcome`, in finding order."""
    extra_codes = {
        Reason(extra.reason): outcome.format_code(extra.code) for extra in outcome.extra_codes
    }
    return ISSUE_DESCRIPTIONS | extra_codes | {Reason.SCANNED_FILM: "scanned film"}


def _count_issues(selection: Selection) -> dict[tuple[int, Reason], IssueCounts]:
    """Count the images in `selection` by hospital id and reason."""
    buckets = selection.count_buckets.exclude(reason_bits=0)
    query = buckets.values_list(
        "hospital", "reason_bits", "outcome_reason_bits", "exclusion_reason", "review_reason"
    ).annotate(Sum("image_count"))
    rows = get_or_compute(("quality_issues", selection.cache_key), lambda: list(query))
    issue_counts = defaultdict[tuple[int, Reason], IssueCounts](IssueCounts)
    for (
        hospital_id,
        reason_bits,
        outcome_bits,
        exclusion_reason,
        review_reason,
        image_count,
    ) in rows:
        reasons = set(decode_outcome_reasons(reason_bits, outcome_bits))
        if Reason.IMPLANT in reasons:
            reasons.discard(Reason.SUSPECTED_IMPLANT)
        for reason in reasons:
            counts = issue_counts[hospital_id, reason]
            counts.by_status[get_image_status(exclusion_reason)] += image_count
            if review_reason and not exclusion_reason:
                counts.reviewed_count += image_count
    return issue_counts


def _build_finding(
    hospital: Hospital, reason: Reason, description: str, counts: IssueCounts
) -> HarmonisationFinding:
    if reason == Reason.SCANNED_FILM and counts.by_status[Status.OK]:
        severity = Severity.NOTE
        advice = "Film has its own grain and contrast. A rule can exclude it."
    elif counts.by_status[Status.FLAGGED]:
        severity = Severity.ACTION_REQUIRED
        advice = "Ask its clinicians to review them. Until then they stay out."
    elif counts.by_status[Status.OK] > counts.reviewed_count:
        severity = Severity.NOTE
        advice = "Look at those that are included. A rule can exclude them."
    else:
        severity = Severity.HANDLED
        advice = "Curation has dealt with them."
    status_summary = format_list(
        f"{counts.by_status[status]:,} {status_description}"
        for status, status_description in STATUS_DESCRIPTIONS.items()
        if counts.by_status[status]
    )
    return HarmonisationFinding(
        code=reason,
        severity=severity,
        hospital=hospital,
        title=f"{hospital} has {description}",
        evidence=f"Images: {status_summary}.",
        advice=advice,
        gallery_query=f"reason={reason}",
    )
