"""Pagination of filtered images."""

from collections import Counter, defaultdict
from typing import Any

from django.db.models import Count, Sum

from federation.web.cache import get_or_compute
from studies.curation.filters import ImageFilter


class FilteredImageSequence:
    """The images that match `filters`, for a `Paginator`. A slice queries only its hospitals."""

    ordered = True

    def __init__(self, filters: ImageFilter) -> None:
        self._filters = filters
        self._selection = filters.selection
        self._image_counts: Counter[int] = Counter()
        self._reason_bits: defaultdict[int, set[int]] = defaultdict(set)
        if filters.is_valid():
            cache_key = ("filtered_images", self._selection.cache_key, filters.cache_key)
            for hospital_id, reason_bits, image_count in get_or_compute(
                cache_key, self._count_images
            ):
                self._image_counts[hospital_id] += image_count
                self._reason_bits[hospital_id].add(reason_bits)

    def __len__(self) -> int:
        return self._image_counts.total()

    def __getitem__(self, page: slice) -> list[Any]:
        hospital_ids, offset = self._locate_page(page)
        if not hospital_ids:
            return []
        queryset = self._filters.filter_queryset(self._selection.get_images(hospital_ids))
        # The filters imply this condition, but stating it lets the database use an index.
        reason_bits = {bits for pk in hospital_ids for bits in self._reason_bits[pk]}
        queryset = queryset.filter(reason_bits__in=reason_bits)
        images = list(queryset[page.start - offset : page.stop - offset])
        for image in images:
            image.hospital = self._selection.hospitals[image.hospital_id]
        return images

    def _locate_page(self, page: slice) -> tuple[list[int], int]:
        """Return the hospital ids on `page`, and the start index of the first hospital's images."""
        hospital_ids = []
        offset = 0
        start_index = 0
        for hospital_id, image_count in sorted(self._image_counts.items()):
            stop_index = start_index + image_count
            if stop_index <= page.start:
                offset = stop_index
            elif start_index < page.stop:
                hospital_ids.append(hospital_id)
            start_index = stop_index
        return hospital_ids, offset

    def _count_images(self) -> list[Any]:
        """Return (hospital id, `reason_bits`, image count) rows for the matching images."""
        aggregate: Count | Sum
        if self._filters.form.cleaned_data["split"]:
            # Count buckets have no patient column, so the split filter needs the images.
            queryset, aggregate = self._selection.images, Count("pk")
        else:
            queryset, aggregate = self._selection.count_buckets, Sum("image_count")
        rows = self._filters.filter_queryset(queryset).order_by()
        return list(rows.values_list("hospital", "reason_bits").annotate(total=aggregate))
