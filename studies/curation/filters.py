"""Filter sets for the gallery and for the REST lists of images and decisions."""

from typing import Any

import django_filters
from django.db.models import CharField, Q, QuerySet, Value
from django.db.models.functions import Concat, Trim
from django.utils.text import capfirst
from django_filters.rest_framework import FilterSet as RestFilterSet

from federation.web.cache import get_or_compute
from preprocessing.reasons import Reason, Status
from studies.catalog.models import Image, format_scanner_name
from studies.catalog.reasons import get_reason_label, list_inapplicable_reasons
from studies.core.models import Study
from studies.curation.exclusion_reasons import (
    AWAITING_REVIEW_REASONS,
    NOT_EXCLUDED,
    STAGES,
    format_exclusion_reason,
)
from studies.curation.models import DECISION_REASON_LABELS, Decision
from studies.curation.rule_attributes import build_reason_condition
from studies.curation.selection import Selection, get_accepted_hospitals
from training.outcomes import Outcome

STATUS_LABELS = {Status.OK: "Included", Status.FLAGGED: "Flagged", Status.EXCLUDED: "Excluded"}
SPLIT_LABELS = {"train": "Training", "validation": "Validation", "test": "Test"}
VIEW_LABELS = {"CC": "CC", "MLO": "MLO", "other": "Other"}
UNKNOWN_SCANNER = format_scanner_name("", "")


class DecisionFilter(RestFilterSet):  # type: ignore[misc]
    ground = django_filters.ChoiceFilter(
        field_name="reason", choices=list(DECISION_REASON_LABELS.items())
    )

    class Meta:
        model = Decision
        fields = ["action"]


def _build_choice_filter(label: str | None, choice_labels: dict[Any, str], **options: str) -> Any:
    choices = [(str(value), text) for value, text in choice_labels.items()]
    return django_filters.ChoiceFilter(label=label, choices=choices, empty_label="Any", **options)


def build_image_filters(outcome: Outcome) -> dict[str, Any]:
    """Return the filters of a study of `outcome`, by query parameter."""
    inapplicable_reasons = list_inapplicable_reasons(outcome)
    reason_labels = {
        reason: get_reason_label(reason, outcome)
        for reason in Reason
        if reason not in inapplicable_reasons
    }
    exclusion_labels = {reason: format_exclusion_reason(reason, outcome) for reason in STAGES}
    return {
        "hospital": django_filters.ModelChoiceFilter(
            "hospital", label="Hospital", empty_label="Any"
        ),
        "status": _build_choice_filter("Status", STATUS_LABELS, method="filter_by_status"),
        outcome.name: _build_choice_filter(
            capfirst(outcome.title), outcome.code_names, field_name="effective_code"
        ),
        "view": _build_choice_filter("View", VIEW_LABELS, field_name="view_position"),
        "scanner": _build_choice_filter("Scanner", {}, method="filter_by_scanner"),
        "reason": _build_choice_filter("Reason", reason_labels, method="filter_by_reason"),
        "split": _build_choice_filter("Split", SPLIT_LABELS, method="filter_by_split"),
        "cause": _build_choice_filter(
            "Left out as", exclusion_labels, field_name="exclusion_reason"
        ),
    }


class ImageFilter(django_filters.FilterSet):  # type: ignore[misc]
    def __init__(self, query: Any, *, study: Study) -> None:
        self.base_filters = build_image_filters(study.outcome)
        super().__init__(query, Image.objects.none())
        self.study = study
        self.selection = Selection(study)
        self.filters["hospital"].queryset = get_accepted_hospitals(study)
        self.filters["scanner"].extra["choices"] = self._get_scanner_choices()
        self.filters["cause"].extra["choices"] = self._get_exclusion_choices(query.get("cause"))

    @property
    def images(self) -> QuerySet[Any]:
        """The matching images. An invalid filter matches no image, instead of being ignored."""
        if not self.is_valid():
            return self.selection.images.none()
        images: QuerySet[Any] = self.filter_queryset(self.selection.images)
        return images

    @property
    def cache_key(self) -> str:
        """A key for the filter values, which must be valid."""
        values = dict(self.form.cleaned_data)
        if values["hospital"]:
            values["hospital"] = values["hospital"].pk
        if not values["split"]:
            return repr(values)
        # Splits change when a dataset is frozen and when a hospital's `test_only` changes.
        test_only_flags = list(self.study.participations.values_list("hospital", "test_only"))
        return repr([values, self.study.datasets.count(), test_only_flags])

    def filter_by_status(self, images: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        if value == Status.EXCLUDED:
            return images.exclude(exclusion_reason__in=[NOT_EXCLUDED, *AWAITING_REVIEW_REASONS])
        if value == Status.FLAGGED:
            return images.filter(exclusion_reason__in=AWAITING_REVIEW_REASONS)
        return images.filter(exclusion_reason=NOT_EXCLUDED)

    def filter_by_reason(self, images: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        return images.filter(build_reason_condition(Reason(value)))

    def filter_by_scanner(self, images: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        scanner_name = Concat("scanner_make", Value(" "), "scanner_model", output_field=CharField())
        aliased: QuerySet[Any] = images.alias(scanner_name=Trim(scanner_name))
        return aliased.filter(scanner_name="" if value == UNKNOWN_SCANNER else value)

    def filter_by_split(self, images: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        """Filter `images` by split `value`. A patient's split is assigned at the first freeze."""
        test_only_hospitals = self.study.participations.filter(test_only=True).values("hospital")
        is_test_only = Q(hospital__in=test_only_hospitals)
        is_assigned = Q(patient__in=self.study.patient_splits.filter(split=value).values("patient"))
        if value == "test":
            return images.filter(is_assigned | is_test_only)
        return images.filter(is_assigned & ~is_test_only)

    def _get_scanner_choices(self) -> list[tuple[str, str]]:
        rows = self.selection.count_buckets.values_list("scanner_make", "scanner_model").distinct()
        cache_key = ("scanners", self.study.pk, str(self.selection.revisions))
        scanners = get_or_compute(cache_key, lambda: list(rows))
        names = sorted({format_scanner_name(make, model) for make, model in scanners})
        return [(name, name) for name in names]

    def _get_exclusion_choices(self, selected_reason: str | None) -> list[tuple[str, str]]:
        """Return the choices for `selected_reason` and for each reason that excludes an image."""
        reasons = {selected_reason}
        for counts in self.selection.hospital_counts:
            reasons.update(reason for reason, count in counts.excluded_counts.items() if count)
        choices = self.filters["cause"].extra["choices"]
        return [(reason, label) for reason, label in choices if reason in reasons]
