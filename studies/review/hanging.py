"""The mammography hanging protocol: CC above MLO, with the right breast on the left."""

from dataclasses import dataclass

from studies.catalog.models import Image
from studies.curation.previews import Preview

# (laterality, view position), in row-major order.
STANDARD_VIEWS = (("R", "CC"), ("L", "CC"), ("R", "MLO"), ("L", "MLO"))
MAX_VIEW_COUNT = 12
MAX_CANDIDATE_COUNT = 100


@dataclass(frozen=True)
class HangingSlot:
    name: str
    preview: Preview | None


def get_patient_images(image: Image) -> list[Image]:
    """Return `image`, then the other images of its exam, then the patient's other exams."""
    patient_images = image.hospital.images.filter(patient=image.patient, is_present=True)
    candidates = patient_images.exclude(pk=image.pk)[:MAX_CANDIDATE_COUNT]
    other_images = sorted(candidates, key=lambda candidate: candidate.exam != image.exam)
    return [image, *other_images[: MAX_VIEW_COUNT - 1]]


def build_hanging(previews: list[Preview]) -> list[HangingSlot]:
    """Return a slot for each of `STANDARD_VIEWS`, then a slot for each remaining preview.

    The standard slots show the exam of `previews[0]`, and are omitted if all four are empty.
    """
    exam = previews[0].image.exam
    standard_previews: dict[tuple[str, str], Preview] = {}
    extra_slots = []
    for preview in previews:
        image = preview.image
        view_key = (image.laterality, image.view_position)
        if view_key in STANDARD_VIEWS and view_key not in standard_previews and image.exam == exam:
            standard_previews[view_key] = preview
            continue
        name = "".join(view_key) or "No view"
        if image.exam != exam:
            name = f"{name}, other exam"
        extra_slots.append(HangingSlot(name, preview))
    if not standard_previews:
        return extra_slots
    standard_slots = [
        HangingSlot("".join(view_key), standard_previews.get(view_key))
        for view_key in STANDARD_VIEWS
    ]
    return standard_slots + extra_slots
