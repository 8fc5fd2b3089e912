"""Cache invalidation for data that is derived from a hospital's images.

A cached value stores the hospital's `Revision.cache_key`, and is valid until that key changes.
"""

from collections.abc import Iterable

from django.db import transaction

from federation.common.tokens import generate_token
from federation.hospitals.models import Hospital
from federation.runtime.locks import acquire_locks
from studies.catalog.models import Revision


@transaction.atomic(savepoint=False)
def bump_revisions(hospital_ids: Iterable[int]) -> None:
    """Assign a new cache key to each of `hospital_ids`.

    Call this in the transaction that changes their image records, or a decision on their images.
    It locks the hospitals, so call it or `acquire_locks` before writing to their images.
    """
    hospital_ids = sorted(hospital_ids)
    acquire_locks(hospitals=hospital_ids)
    revisions = [
        Revision(hospital_id=hospital_id, cache_key=generate_token()[:16])
        for hospital_id in hospital_ids
    ]
    Revision.objects.bulk_create(
        revisions, update_conflicts=True, unique_fields=["hospital"], update_fields=["cache_key"]
    )


def get_revision(hospital: Hospital) -> str:
    """Return the cache key of `hospital`, or "" if it has sent no image records."""
    revision = getattr(hospital, "revision", None)
    return revision.cache_key if revision else ""
