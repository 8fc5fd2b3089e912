"""Review leases, which prevent two clinicians from reviewing the same image."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from federation.accounts.models import User
from federation.hospitals.models import Hospital
from federation.runtime.locks import acquire_locks
from studies.catalog.models import Image
from studies.review.fingerprints import compute_fingerprints
from studies.review.models import ReviewLease
from studies.review.selectors import get_pending_images

# An open review page renews its leases every minute.
BROWSER_LEASE_DURATION = timedelta(minutes=5)


def get_conflicting_leases(clinician: User) -> QuerySet[ReviewLease]:
    """Return the unexpired leases of every user except `clinician`."""
    return ReviewLease.objects.filter(expires_at__gt=timezone.now()).exclude(clinician=clinician)


@transaction.atomic
def acquire_review_leases(
    *,
    hospital: Hospital,
    clinician: User,
    after_id: int = 0,
    max_count: int = 1,
    duration: timedelta = BROWSER_LEASE_DURATION,
) -> list[Image]:
    """Lease and return up to `max_count` pending images whose ids are above `after_id`.

    Images that are leased to a user other than `clinician` are skipped.
    """
    lock_review_queue(hospital)
    images = list(_get_available_images(hospital, clinician).filter(pk__gt=after_id)[:max_count])
    expires_at = timezone.now() + duration
    ReviewLease.objects.filter(image__in=images, expires_at__lt=expires_at).delete()
    fingerprints = compute_fingerprints(images, clinician)
    leases = [
        ReviewLease(
            image=image, clinician=clinician, expires_at=expires_at, fingerprint=fingerprints[image]
        )
        for image in images
    ]
    ReviewLease.objects.bulk_create(leases, ignore_conflicts=True)
    return images


@transaction.atomic
def renew_review_leases(
    *, hospital: Hospital, clinician: User, image_pks: Iterable[int]
) -> list[int]:
    """Lease the images in `image_pks` that are still pending and available; return their ids.

    The other leases of `clinician` are released, except those that outlast
    `BROWSER_LEASE_DURATION`, which belong to a worklist.
    """
    lock_review_queue(hospital)
    expires_at = timezone.now() + BROWSER_LEASE_DURATION
    available_images = _get_available_images(hospital, clinician).filter(pk__in=image_pks)
    leased_pks = list(available_images.values_list("pk", flat=True))
    own_leases = ReviewLease.objects.filter(clinician=clinician, image__in=leased_pks)
    fingerprints = dict(own_leases.values_list("image", "fingerprint"))
    ReviewLease.objects.filter(
        Q(clinician=clinician) | Q(image__in=leased_pks), expires_at__lte=expires_at
    ).delete()
    leases = [
        ReviewLease(
            image_id=image_pk,
            clinician=clinician,
            expires_at=expires_at,
            fingerprint=fingerprints.get(image_pk, ""),
        )
        for image_pk in leased_pks
    ]
    ReviewLease.objects.bulk_create(leases, ignore_conflicts=True)
    return leased_pks


def lock_review_queue(hospital: Hospital) -> None:
    """Lock `hospital` until the transaction ends, to serialise leases and decisions."""
    acquire_locks(hospitals=[hospital.pk])


def _get_available_images(hospital: Hospital, clinician: User) -> QuerySet[Image]:
    return get_pending_images(hospital).exclude(review_lease__in=get_conflicting_leases(clinician))
