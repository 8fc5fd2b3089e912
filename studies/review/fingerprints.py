"""Fingerprints, which detect a change of labels between showing an image and deciding on it."""

from collections import defaultdict
from collections.abc import Collection
from itertools import batched

from federation.accounts.models import User
from federation.common.tokens import compute_digest
from studies.catalog.models import Image
from studies.curation.corrections import get_breast_images
from studies.curation.models import DecisionAction, ReviewedLabel

# Without the prefix, a spreadsheet would parse some fingerprints as numbers and round them.
_PREFIX = "fp_"
_DIGEST_LENGTH = 16
_BATCH_SIZE = 5000


def compute_fingerprints(images: Collection[Image], clinician: User) -> dict[Image, str]:
    """Return a digest of the breast of each of `images`.

    The digest covers the patient, exam, laterality, views and labels. It includes the corrections
    of every user except `clinician`, so that `clinician` can revise a correction.
    """
    breast_images = get_breast_images(images)
    corrections = ReviewedLabel.objects.filter(
        decision__undone_at=None, decision__action=DecisionAction.CORRECT
    ).exclude(decision__by=clinician)
    image_ids = {other.pk for others in breast_images.values() for other in others}
    decision_ids = defaultdict(list)
    for batch in batched(image_ids, _BATCH_SIZE, strict=False):
        rows = corrections.filter(image__in=batch).order_by("decision_id")
        for image_id, decision_id in rows.values_list("image", "decision"):
            decision_ids[image_id].append(decision_id)

    fingerprints = {}
    for image, others in breast_images.items():
        state = [(_describe_record(other), decision_ids[other.pk]) for other in others]
        fingerprints[image] = _PREFIX + compute_digest(repr(state))[:_DIGEST_LENGTH]
    return fingerprints


def _describe_record(image: Image) -> tuple[object, ...]:
    return (
        image.pseudonym,
        image.patient,
        image.exam,
        image.laterality,
        image.view_position,
        sorted(image.codes.items()),
        sorted(image.label_reason_bits.items()),
    )
