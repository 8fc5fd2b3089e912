"""The single source of truth for whether an image is included in a study."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import QuerySet, Sum

from federation.hospitals.models import Hospital
from federation.web.cache import get_or_compute
from preprocessing.reasons import Status
from studies.catalog.models import Image
from studies.catalog.revisions import get_revision
from studies.core.models import Study
from studies.curation.annotations import annotate_exclusion_reason, annotate_label
from studies.curation.exclusion_reasons import (
    AWAITING_REVIEW_REASONS,
    NOT_EXCLUDED,
    SMALL_HOSPITAL,
)
from studies.curation.image_counts import get_count_buckets
from studies.curation.rule_attributes import get_images_with_rule_attributes
from studies.curation.rules import build_permissive_rules, get_study_rules, serialize_rules


def get_accepted_hospitals(study: Study) -> QuerySet[Hospital]:
    """Return the hospitals that have accepted `study`."""
    return Hospital.objects.filter(
        participations__study=study, participations__accepted_at__isnull=False
    )


def get_study_images(study: Study) -> QuerySet[Image]:
    """Return every image that `study` may access: the present images of its accepted hospitals."""
    return Image.objects.filter(hospital__in=get_accepted_hospitals(study), is_present=True)


def get_image_status(exclusion_reason: str) -> Status:
    if exclusion_reason == NOT_EXCLUDED:
        return Status.OK
    return Status.FLAGGED if exclusion_reason in AWAITING_REVIEW_REASONS else Status.EXCLUDED


@dataclass
class SelectionCounts:
    """The image counts of one hospital in a `Selection`. Each image is counted exactly once."""

    hospital: Hospital
    excluded_counts: Counter[str] = field(default_factory=Counter)
    """Image counts by exclusion reason, including the images that await review."""
    included_by_label: Counter[int] = field(default_factory=Counter)
    """Image counts by training label."""

    @property
    def included_count(self) -> int:
        return self.included_by_label.total()

    @property
    def image_count(self) -> int:
        return self.included_count + self.excluded_counts.total()

    @property
    def flagged_counts(self) -> Counter[str]:
        """The entries of `excluded_counts` that await review."""
        return Counter(
            {
                reason: count
                for reason, count in self.excluded_counts.items()
                if reason in AWAITING_REVIEW_REASONS
            }
        )

    @property
    def rejected_counts(self) -> Counter[str]:
        """The entries of `excluded_counts` that do not await review."""
        return self.excluded_counts - self.flagged_counts


class Selection:
    """The images of `study` under its current rules and decisions.

    If `curated` is false, rules and decisions are ignored and only unusable images are excluded.
    Images and count buckets are annotated with their training `label` and their
    `exclusion_reason`, which is `NOT_EXCLUDED` for an included image.
    """

    def __init__(self, study: Study, *, curated: bool = True) -> None:
        self.study = study
        self.outcome = study.outcome
        self.curated = curated
        self.rules = get_study_rules(study) if curated else build_permissive_rules()

    @cached_property
    def hospitals(self) -> dict[int, Hospital]:
        hospitals = get_accepted_hospitals(self.study).select_related("revision")
        return {hospital.pk: hospital for hospital in hospitals}

    @cached_property
    def revisions(self) -> dict[int, str]:
        return {pk: get_revision(hospital) for pk, hospital in self.hospitals.items()}

    @property
    def cache_key(self) -> str:
        """A key that is equal for two selections only if they annotate every image identically."""
        rules = serialize_rules(self.rules, self.outcome)
        return repr([self.study.pk, self.study.created_at, self.curated, rules, self.revisions])

    @property
    def images(self) -> QuerySet[Any]:
        return self.get_images(self.hospitals)

    def get_images(self, hospital_ids: Collection[int]) -> QuerySet[Any]:
        """Return the images of `hospital_ids`. This is much faster than filtering `images`."""
        images = get_images_with_rule_attributes(self.study, self.hospitals.keys() & hospital_ids)
        annotated = self._annotate_rows(images, small_hospital_ids=self._small_hospital_ids)
        return annotated.order_by("hospital_id", "position")

    @property
    def included_images(self) -> QuerySet[Any]:
        return self.get_included_images(self.hospitals)

    def get_included_images(self, hospital_ids: Collection[int]) -> QuerySet[Any]:
        return self.get_images(hospital_ids).filter(exclusion_reason=NOT_EXCLUDED)

    def get_images_awaiting_review(self, hospital: Hospital) -> QuerySet[Any]:
        images = get_images_with_rule_attributes(self.study, [hospital.pk])
        return self._annotate_rows(images).filter(exclusion_reason__in=AWAITING_REVIEW_REASONS)

    @property
    def count_buckets(self) -> QuerySet[Any]:
        return self._annotate_rows(self._buckets, small_hospital_ids=self._small_hospital_ids)

    @cached_property
    def hospital_counts(self) -> list[SelectionCounts]:
        counts_by_id = {pk: SelectionCounts(hospital) for pk, hospital in self.hospitals.items()}
        rows = get_or_compute(("hospital_counts", self.cache_key), self._sum_buckets)
        for hospital_id, exclusion_reason, label, image_count in rows:
            if exclusion_reason == NOT_EXCLUDED:
                counts_by_id[hospital_id].included_by_label[label] += image_count
            else:
                counts_by_id[hospital_id].excluded_counts[exclusion_reason] += image_count
        for counts in counts_by_id.values():
            if 0 < counts.included_count < self.rules.min_images:
                counts.excluded_counts[SMALL_HOSPITAL] = counts.included_count
                counts.included_by_label.clear()
        return list(counts_by_id.values())

    @cached_property
    def _buckets(self) -> QuerySet[Any]:
        return get_count_buckets(self.study, self.revisions)

    @property
    def _small_hospital_ids(self) -> list[int]:
        return [
            counts.hospital.pk
            for counts in self.hospital_counts
            if counts.excluded_counts[SMALL_HOSPITAL]
        ]

    def _sum_buckets(self) -> list[Any]:
        """Return (hospital id, exclusion reason, label, image count) rows, before `min_images`."""
        buckets = self._annotate_rows(self._buckets)
        rows = buckets.values_list("hospital", "exclusion_reason", "label")
        return list(rows.annotate(Sum("image_count")))

    def _annotate_rows(
        self, queryset: QuerySet[Any], *, small_hospital_ids: Sequence[int] = ()
    ) -> QuerySet[Any]:
        return annotate_exclusion_reason(
            annotate_label(queryset, outcome=self.outcome, curated=self.curated),
            rules=self.rules,
            outcome=self.outcome,
            curated=self.curated,
            small_hospital_ids=small_hospital_ids,
        )
