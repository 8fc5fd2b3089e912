from typing import Any

import django_filters
from django import forms
from django.db.models import Q, QuerySet

SEARCH_FIELDS = ("actor__username", "action", "subject_name", "details")


class IntegerFilter(django_filters.NumberFilter):  # type: ignore[misc]
    field_class = forms.IntegerField


class AuditFilter(django_filters.FilterSet):  # type: ignore[misc]
    q = django_filters.CharFilter(label="Search", method="filter_by_terms", max_length=200)
    action = django_filters.CharFilter(lookup_expr="startswith", widget=forms.HiddenInput)
    study = IntegerFilter(widget=forms.HiddenInput)
    hospital = IntegerFilter(widget=forms.HiddenInput)
    since = django_filters.DateFilter(
        "at", "date__gte", label="From", widget=forms.DateInput({"type": "date"})
    )
    until = django_filters.DateFilter(
        "at", "date__lte", label="To", widget=forms.DateInput({"type": "date"})
    )

    def filter_by_terms(self, records: QuerySet[Any], name: str, value: str) -> QuerySet[Any]:
        """Return the `records` in which every term of `value` occurs in one of `SEARCH_FIELDS`."""
        for term in value.split():
            condition = Q()
            for field_name in SEARCH_FIELDS:
                condition |= Q(**{f"{field_name}__icontains": term})
            records = records.filter(condition)
        return records
