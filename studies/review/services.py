"""Record a clinician's review decisions and label corrections."""

from collections.abc import Collection, Mapping

from django.db import transaction
from django.utils import timezone

from federation.accounts.models import User
from federation.common.errors import ConflictError
from studies.catalog.models import Image
from studies.curation.corrections import get_breast_images, select_covered_images
from studies.curation.decisions import record_correction, record_review_decisions
from studies.curation.models import CorrectionBasis, Decision
from studies.curation.previews import has_seen_original
from studies.review.fingerprints import compute_fingerprints
from studies.review.leases import get_conflicting_leases, lock_review_queue
from studies.review.models import ReviewLease
from studies.review.selectors import get_reviewable_outcomes
from training.outcomes import Outcome


@transaction.atomic
def review_image(*, image: Image, reason: str, actor: User, fingerprint: str = "") -> Decision:
    """Keep or exclude `image` for `reason`. See `find_changed_images` for `fingerprint`."""
    lock_review_queue(image.hospital)
    _require_no_conflicting_lease(image, actor)
    _reload_record(image)
    changed_images = find_changed_images({image: fingerprint}, actor)
    return review_images(
        reason_by_image={image: reason}, changed_images=changed_images, actor=actor
    )[0]


def review_images(
    *, reason_by_image: Mapping[Image, str], changed_images: Collection[Image], actor: User
) -> list[Decision]:
    """Record a decision for each image in `reason_by_image`, and release the images' leases.

    Keeping an image accepts its disputed labels, unless it is in `changed_images`. The caller must
    have called `lock_review_queue` and excluded images with conflicting leases.
    """
    ReviewLease.objects.filter(image__in=list(reason_by_image)).delete()
    return record_review_decisions(
        reasons=reason_by_image, changed_images=changed_images, actor=actor
    )


@transaction.atomic
def correct_label(
    *, image: Image, outcome: Outcome, code: int, basis: str, actor: User, fingerprint: str = ""
) -> Decision:
    """Set the code of `outcome` for the images that `select_covered_images` returns for `image`.

    Raises `ConflictError` if `fingerprint` is stale; see `find_changed_images`.
    """
    if outcome not in get_reviewable_outcomes(image.hospital, [image])[image]:
        raise ConflictError(
            f"{image.hospital} has not indexed {outcome.title} for an accepted study."
        )
    if code not in outcome.code_names:
        raise ConflictError(f"code is {code}; expected one of {list(outcome.code_names)}.")
    lock_review_queue(image.hospital)
    _require_no_conflicting_lease(image, actor)
    if basis == CorrectionBasis.ORIGINAL and not has_seen_original(actor, image):
        raise ConflictError(
            "You have not been shown the original of this image, and a preview is too small to "
            "assess. Correct it from the report, or on a worklist."
        )
    _reload_record(image)
    if find_changed_images({image: fingerprint}, actor):
        raise ConflictError(
            "The images or labels of this breast have changed since you were shown them. "
            "Nothing was recorded. Reload the image."
        )
    return record_correction(
        images=select_covered_images(image, get_breast_images([image])[image], outcome.name),
        outcome_name=outcome.name,
        code=code,
        basis=basis,
        actor=actor,
    )


def find_changed_images(fingerprint_by_image: Mapping[Image, str], clinician: User) -> set[Image]:
    """Return the images in `fingerprint_by_image` whose fingerprint is stale for `clinician`.

    An empty fingerprint defaults to the fingerprint in the lease of `clinician`. If both are
    missing, the decision applies to the image's current state.
    """
    images = list(fingerprint_by_image)
    leases = ReviewLease.objects.filter(
        image__in=images, clinician=clinician, expires_at__gt=timezone.now()
    )
    lease_fingerprints = dict(leases.values_list("image", "fingerprint"))
    return {
        image
        for image, current in compute_fingerprints(images, clinician).items()
        if (fingerprint_by_image[image] or lease_fingerprints.get(image.pk) or current) != current
    }


def _reload_record(image: Image) -> None:
    """Reload `image`, which an index may have changed before the lock was acquired."""
    image.refresh_from_db()
    if not image.is_present:
        raise ConflictError(f"Image {image.pk} is no longer in the hospital's index.")


def _require_no_conflicting_lease(image: Image, clinician: User) -> None:
    if lease := get_conflicting_leases(clinician).filter(image=image).first():
        raise ConflictError(f"{lease.clinician} is reviewing this image.")
