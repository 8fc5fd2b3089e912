"""Messages for image review in the hospital's local viewer."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from federation.protocol.base import (
    MAX_WORKLIST,
    Count,
    LabelCode,
    Message,
    OutcomeName,
    Pseudonym,
)


class DecisionReason(StrEnum):
    """The reason code of a reviewer's decision to include or exclude an image."""

    FALSE_ALARM = "false_alarm"
    ACCEPTABLE = "acceptable"
    IMPLANT = "implant"
    CLIPS = "clips"
    BAD_SCAN = "bad_scan"
    BAD_MASK = "bad_mask"
    DOUBTFUL_LABEL = "doubtful_label"
    OTHER = "other"


KEEP_REASONS = (DecisionReason.FALSE_ALARM, DecisionReason.ACCEPTABLE)
EXCLUDE_REASONS = tuple(reason for reason in DecisionReason if reason not in KEEP_REASONS)
Username = Annotated[str, Field(max_length=150)]
# The hub's digest of the labels that a worklist shows for an image. Empty if it is unknown.
Fingerprint = Annotated[str, Field(pattern=r"^(fp_[0-9a-f]{16})?$")]


class WorklistRequest(Message):
    clinician: Username
    limit: Annotated[int, Field(ge=1, le=MAX_WORKLIST)]


class WorklistItem(Message):
    image: Pseudonym
    laterality: str
    view_position: str
    codes: dict[OutcomeName, LabelCode | None]
    fingerprint: Fingerprint
    is_label_disputed: bool
    requested_reason: (
        DecisionReason | None
    )  # The reason for which a coordinator requested the review.


class Worklist(Message):
    items: list[WorklistItem]


class ReviewDecision(Message):
    image: Pseudonym
    reason: DecisionReason | None
    corrections: dict[OutcomeName, LabelCode]
    fingerprint: Fingerprint = ""


class ReviewDecisionsRequest(Message):
    clinician: Username
    decisions: Annotated[list[ReviewDecision], Field(max_length=MAX_WORKLIST)]


class ReviewDecisionsResponse(Message):
    recorded_count: Count
    unchanged_count: Count
    skipped_images: list[Pseudonym]
    changed_images: list[Pseudonym]  # Not recorded, because their fingerprint is out of date.
    ignored_outcomes: list[OutcomeName] = []  # Not accepted, so their corrections are not recorded.
