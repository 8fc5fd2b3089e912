"""A cached GROUP BY over the rule attributes of each hospital's images.

Counts read this cache instead of the images. It has a few hundred rows for a hospital of any
size, and a change of rules does not invalidate it.
"""

from typing import Any

from django.db.models import Count, F, QuerySet, Value

from federation.runtime.cache_writes import try_cache_write
from federation.runtime.locks import acquire_locks
from studies.core.models import Study
from studies.curation.models import ImageCountBucket, ImageCountCache
from studies.curation.rule_attributes import (
    DERIVED_ATTRIBUTES,
    STORED_ATTRIBUTES,
    get_images_with_rule_attributes,
)


def get_count_buckets(study: Study, revisions: dict[int, str]) -> QuerySet[Any]:
    """Return the buckets of `study`, after rebuilding each cache that is stale.

    `revisions` maps the id of each requested hospital to its current revision.
    """

    def rebuild_stale_caches() -> None:
        acquire_locks(count_caches=[study.pk])
        # Another process may have rebuilt a cache before the lock was acquired.
        _rebuild_caches(study, _find_stale_revisions(study, revisions))

    if _find_stale_revisions(study, revisions) and not try_cache_write(rebuild_stale_caches):
        # Each image serves as a bucket of size 1.
        images: QuerySet[Any] = get_images_with_rule_attributes(study, revisions).order_by()
        buckets: QuerySet[Any] = images.annotate(
            image_count=Value(1), **{name: F(name) for name in DERIVED_ATTRIBUTES}
        )
        return buckets
    return ImageCountBucket.objects.filter(cache__study=study, hospital__in=revisions)


def _find_stale_revisions(study: Study, revisions: dict[int, str]) -> dict[int, str]:
    """Return the entries of `revisions` whose cache is missing or has another revision."""
    cached_revisions = dict(study.image_count_caches.values_list("hospital", "revision"))
    return {
        hospital_id: revision
        for hospital_id, revision in revisions.items()
        if cached_revisions.get(hospital_id) != revision
    }


def _rebuild_caches(study: Study, revisions: dict[int, str]) -> None:
    """Recount the images of the hospitals in `revisions`.

    `revisions` is read before the images, so a concurrent change causes another rebuild later.
    """
    ImageCountBucket.objects.filter(cache__study=study, hospital__in=revisions).delete()
    study.image_count_caches.filter(hospital__in=revisions).delete()
    caches = {
        hospital_id: ImageCountCache(study=study, hospital_id=hospital_id, revision=revision)
        for hospital_id, revision in revisions.items()
    }
    ImageCountCache.objects.bulk_create(caches.values())
    images = get_images_with_rule_attributes(study, revisions)
    # `values` cannot select an alias until it is promoted to an annotation.
    images = images.annotate(**{name: F(name) for name in DERIVED_ATTRIBUTES})
    rows = images.values(*STORED_ATTRIBUTES, *DERIVED_ATTRIBUTES).annotate(image_count=Count("pk"))
    buckets = (
        ImageCountBucket(cache_id=caches[row["hospital_id"]].pk, **row) for row in rows.order_by()
    )
    ImageCountBucket.objects.bulk_create(buckets, batch_size=5000)
