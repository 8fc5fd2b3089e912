"""The labels of an image that the review page and the REST API display to a clinician."""

from dataclasses import dataclass

from federation.accounts.models import User
from studies.catalog.models import Image
from studies.curation.corrections import get_breast_images, select_covered_images
from studies.curation.models import LabelDispute
from studies.review.fingerprints import compute_fingerprints
from studies.review.selectors import get_reviewable_outcomes
from training.outcomes import Outcome


@dataclass(frozen=True)
class CorrectionScope:
    """An image's current `code` for `outcome`, and the `images` that correcting it covers."""

    outcome: Outcome
    code: int | None
    images: list[Image]
    dispute: LabelDispute | None

    @property
    def value(self) -> str | None:
        return None if self.code is None else self.outcome.code_names[self.code]

    @property
    def label_text(self) -> str:
        return self.outcome.format_code(self.code)

    @property
    def is_disputed(self) -> bool:
        return self.dispute is not None

    @property
    def image_ids(self) -> list[int]:
        return [image.pk for image in self.images]

    @property
    def image_label_texts(self) -> list[tuple[Image, str]]:
        outcome = self.outcome
        return [
            (image, outcome.format_code(image.get_current_code(outcome))) for image in self.images
        ]


@dataclass(frozen=True)
class ImageLabels:
    fingerprint: str
    scopes: list[CorrectionScope]


def get_image_labels(image: Image, clinician: User) -> ImageLabels:
    # The fingerprint is computed first, so that a concurrent change invalidates it.
    fingerprint = compute_fingerprints([image], clinician)[image]
    image.refresh_from_db()
    breast_images = get_breast_images([image])[image]
    disputes = image.label_disputes.select_related("decision__by")
    dispute_by_outcome = {dispute.outcome_name: dispute for dispute in disputes}
    scopes = [
        CorrectionScope(
            outcome=outcome,
            code=image.get_current_code(outcome),
            images=select_covered_images(image, breast_images, outcome.name),
            dispute=dispute_by_outcome.get(outcome.name),
        )
        for outcome in get_reviewable_outcomes(image.hospital, [image])[image]
    ]
    return ImageLabels(fingerprint, scopes)
