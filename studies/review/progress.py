"""Per-hospital counts of pending and reviewed images, shown to a study's members."""

from dataclasses import dataclass

from django.db.models import Q, Sum

from federation.hospitals.models import Hospital, Role
from federation.protocol import EXCLUDE_REASONS, KEEP_REASONS
from studies.core.models import Study
from studies.curation.selection import Selection


@dataclass(frozen=True)
class ReviewProgress:
    hospital: Hospital
    has_clinician: bool
    pending_count: int
    kept_count: int = 0
    excluded_count: int = 0
    corrected_count: int = 0


def compute_review_progress(study: Study) -> list[ReviewProgress]:
    selection = Selection(study)
    count_rows = selection.count_buckets.values("hospital").annotate(
        kept_count=Sum("image_count", filter=Q(review_reason__in=KEEP_REASONS), default=0),
        excluded_count=Sum("image_count", filter=Q(review_reason__in=EXCLUDE_REASONS), default=0),
        corrected_count=Sum("image_count", filter=Q(corrected_code__isnull=False), default=0),
    )
    counts_by_hospital = {}
    for counts in count_rows:
        hospital_id = counts.pop("hospital")
        counts_by_hospital[hospital_id] = counts
    participations = study.participations.filter(hospital__members__role=Role.CLINICIAN)
    hospital_ids_with_clinician = set(participations.values_list("hospital", flat=True))
    return [
        ReviewProgress(
            hospital=selection_counts.hospital,
            has_clinician=selection_counts.hospital.pk in hospital_ids_with_clinician,
            pending_count=selection_counts.flagged_counts.total(),
            **counts_by_hospital.get(selection_counts.hospital.pk, {}),
        )
        for selection_counts in selection.hospital_counts
    ]
