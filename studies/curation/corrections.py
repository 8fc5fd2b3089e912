"""Compute the images that a label correction covers, and whether it is still valid.

A `ReviewedLabel` stores the indexed attributes of an image at the time when a clinician decided
on its label. `update_corrections` compares those records with the current index, and is the only
writer of `Image.corrected_codes` and `LabelDispute`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched

from django.db.models import Count, Q, QuerySet

from federation.hospitals.models import Hospital
from preprocessing.reasons import Reason
from studies.catalog.models import Image
from studies.catalog.reasons import encode_reasons
from studies.curation.models import Decision, LabelDispute, ReviewedLabel
from training.outcomes import OUTCOMES

# A larger image count under one exam pseudonym indicates that the patient id is a placeholder.
MAX_EXAM_IMAGE_COUNT = 200
_VIEWS_PER_BREAST = 2
_BATCH_SIZE = 1000
_CONFLICT_BITS = encode_reasons([Reason.LABEL_CONFLICT])
# An image with one of these reasons repeats a view without implying another exam.
_EXTRA_IMAGE_BITS = encode_reasons(
    [
        Reason.UNREADABLE,
        Reason.NOT_A_MAMMOGRAM,
        Reason.DUPLICATE,
        Reason.FOR_PROCESSING,
        Reason.CONTRAST_ENHANCED,
        Reason.SPECIAL_VIEW,
    ]
)

type BreastKey = tuple[int, str, str, str]


def get_breast_key(image: Image) -> BreastKey:
    """Return a key for the breast and exam of `image`; a unique key if it has no laterality."""
    return image.hospital_id, image.patient, image.exam, image.laterality or image.pseudonym


def get_breast_images(images: Collection[Image]) -> dict[Image, list[Image]]:
    """Map each of `images` to the present images with its `get_breast_key`, itself included."""
    images_by_key = _group_by_breast(_get_exam_images({image.exam for image in images}))
    return {image: images_by_key.get(get_breast_key(image), [image]) for image in images}


def select_covered_images(
    image: Image, breast_images: Sequence[Image], outcome_name: str
) -> list[Image]:
    """Return the `breast_images` that a correction of `image` covers.

    A covered image has the same table label as `image`, or no label. Without an exam id,
    `breast_images` may span several exams, so an unlabelled image is not covered, and a repeated
    view limits the correction to `image`.
    """
    codes = {image.codes.get(outcome_name)}
    if image.has_exam_id:
        codes.add(None)
    covered_images = [other for other in breast_images if other.codes.get(outcome_name) in codes]
    if image.has_exam_id or not _has_repeated_view(covered_images):
        return covered_images
    return [image]


def record_reviewed_labels(decision: Decision, images: Iterable[Image], outcome_name: str) -> None:
    """Store the indexed attributes of `images` as the state on which `decision` was made."""
    ReviewedLabel.objects.bulk_create(
        ReviewedLabel(
            decision=decision,
            image=image,
            outcome_name=outcome_name,
            patient=image.patient,
            exam=image.exam,
            laterality=image.laterality,
            indexed_code=image.codes.get(outcome_name),
            had_conflict=_has_conflict(image, outcome_name),
        )
        for image in images
    )


def update_hospital_corrections(hospital: Hospital, **kwargs: object) -> None:
    """Compare each correction at `hospital` with its new records.

    This is a receiver of `image_records_replaced`.
    """
    is_affected = Q(pk__in=ReviewedLabel.objects.values("image")) | Q(
        pk__in=LabelDispute.objects.values("image")
    )
    update_corrections(hospital.images.filter(is_affected))


def update_corrections(images: QuerySet[Image]) -> None:
    """Recompute the corrected codes and the disputes of `images` and the rest of their exams."""
    exam_images = _get_exam_images(images.values("exam"))
    labels = ReviewedLabel.objects.filter(decision__undone_at=None)
    affected_images = {*exam_images, *images.all()}
    labels_by_key: dict[tuple[int, str], ReviewedLabel] = {}
    for batch in batched(affected_images, _BATCH_SIZE, strict=False):
        LabelDispute.objects.filter(image__in=batch).delete()
        batch_labels = labels.filter(image__in=batch).select_related("decision")
        for label in batch_labels.order_by("decision_id"):  # The latest decision takes precedence.
            labels_by_key[label.image_id, label.outcome_name] = label

    breasts = list(_group_by_breast(exam_images).values())
    breasts += [[image] for image in affected_images.difference(exam_images)]
    split_decision_ids = _find_multi_exam_decision_ids(labels_by_key.values(), affected_images)
    corrected_codes: dict[Image, dict[str, int]] = {image: {} for image in affected_images}
    disputes = []
    for outcome_name in OUTCOMES:
        for breast_images in breasts:
            label_by_image = {
                image: labels_by_key.get((image.pk, outcome_name)) for image in breast_images
            }
            for image, label, is_disputed in _resolve_breast(label_by_image, split_decision_ids):
                if is_disputed:
                    disputes.append(
                        LabelDispute(
                            image=image, outcome_name=outcome_name, decision=label.decision
                        )
                    )
                elif label.decision.code is not None:
                    corrected_codes[image][outcome_name] = label.decision.code
    LabelDispute.objects.bulk_create(disputes, batch_size=_BATCH_SIZE)
    _save_corrected_codes(corrected_codes)


def _resolve_breast(
    label_by_image: dict[Image, ReviewedLabel | None], split_decision_ids: set[int]
) -> Iterator[tuple[Image, ReviewedLabel, bool]]:
    """Yield (image, label, is disputed) for each image that a decision affects.

    `label_by_image` contains the images of one breast.
    """
    valid_labels = {
        image: label
        for image, label in label_by_image.items()
        if label and _is_label_valid(label, image, split_decision_ids)
    }
    corrections = [label for label in valid_labels.values() if label.decision.code is not None]
    corrections.sort(key=lambda label: label.decision_id, reverse=True)
    for image, label in label_by_image.items():
        if correction := _find_contradicted_correction(image, valid_labels.get(image), corrections):
            yield image, correction, True
        elif image in valid_labels:
            yield image, valid_labels[image], False
        elif label and not _has_table_agreement(label, image):
            yield image, label, True


def _is_label_valid(label: ReviewedLabel, image: Image, split_decision_ids: set[int]) -> bool:
    """Return whether `image` still has the patient, side, exam and label that `label` recorded."""
    if (image.patient, image.laterality) != (label.patient, label.laterality):
        return False
    # If all images of a decision have one new exam pseudonym, the exam has only been renamed.
    if image.exam != label.exam and label.decision_id in split_decision_ids:
        return False
    if label.outcome_name not in image.codes:  # No accepted study has this outcome at present.
        return True
    indexed_label = image.codes[label.outcome_name], _has_conflict(image, label.outcome_name)
    is_unchanged = indexed_label == (label.indexed_code, label.had_conflict)
    return is_unchanged or _has_table_agreement(label, image)


def _has_table_agreement(label: ReviewedLabel, image: Image) -> bool:
    """Return whether the table's current code for `image` equals the code that `label` accepted."""
    code = image.codes.get(label.outcome_name)
    return code == label.accepted_code and not _has_conflict(image, label.outcome_name)


def _find_contradicted_correction(
    image: Image, own_label: ReviewedLabel | None, corrections: Sequence[ReviewedLabel]
) -> ReviewedLabel | None:
    """Return the correction of another view that disagrees with the label of `image`, if any.

    `corrections` covers the breast of `image`, latest first. `own_label` is the valid
    `ReviewedLabel` of `image`.
    """
    if not corrections:
        return None
    latest = corrections[0]
    code = own_label.accepted_code if own_label else image.codes.get(latest.outcome_name)
    if code is None:
        return None
    if image.has_exam_id:
        is_reviewed_since = own_label is not None and own_label.decision_id >= latest.decision_id
        return None if is_reviewed_since or code == latest.accepted_code else latest
    if own_label:
        return None
    # Without an exam id, a label other than the corrected one may belong to another exam.
    contradicted = (item for item in corrections if item.indexed_code == code != item.accepted_code)
    return next(contradicted, None)


def _find_multi_exam_decision_ids(
    labels: Iterable[ReviewedLabel], images: Iterable[Image]
) -> set[int]:
    """Return the ids of the decisions in `labels` whose `images` now span several exams."""
    exam_by_id = {image.pk: image.exam for image in images}
    moved_ids = {label.decision_id for label in labels if label.exam != exam_by_id[label.image_id]}
    split_ids: set[int] = set()
    for batch in batched(moved_ids, _BATCH_SIZE, strict=False):
        rows = ReviewedLabel.objects.filter(decision__in=batch).values("decision")
        split_rows = rows.annotate(exam_count=Count("image__exam", distinct=True))
        split_ids.update(split_rows.filter(exam_count__gt=1).values_list("decision", flat=True))
    return split_ids


def _save_corrected_codes(corrected_codes: dict[Image, dict[str, int]]) -> None:
    changed_images = []
    for image, codes in corrected_codes.items():
        if image.corrected_codes != codes:
            image.corrected_codes = codes
            changed_images.append(image)
    Image.objects.bulk_update(changed_images, ["corrected_codes"], batch_size=_BATCH_SIZE)


def _get_exam_images(exams: Iterable[object]) -> list[Image]:
    """Return the present images of `exams`, omitting exams over `MAX_EXAM_IMAGE_COUNT`."""
    present_images = Image.objects.filter(is_present=True)
    counts = present_images.filter(exam__in=exams).values("exam").annotate(image_count=Count("pk"))
    small_exams = counts.filter(image_count__lte=MAX_EXAM_IMAGE_COUNT).values("exam")
    return list(present_images.filter(exam__in=small_exams).order_by("pk"))


def _group_by_breast(images: Iterable[Image]) -> dict[BreastKey, list[Image]]:
    images_by_key = defaultdict(list)
    for image in images:
        images_by_key[get_breast_key(image)].append(image)
    return images_by_key


def _has_repeated_view(images: Iterable[Image]) -> bool:
    views = [image.view_position for image in images if not image.reason_bits & _EXTRA_IMAGE_BITS]
    stated_views = [view for view in views if view]
    return len(views) > _VIEWS_PER_BREAST or len(set(stated_views)) < len(stated_views)


def _has_conflict(image: Image, outcome_name: str) -> bool:
    return bool(image.label_reason_bits.get(outcome_name, 0) & _CONFLICT_BITS)
