"""The database encoding and the display labels of reason codes."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from preprocessing.reasons import (
    EXTRA_CODE_REASONS,
    LABEL_REASONS,
    PatientIdProblem,
    Reason,
    Unreadable,
)
from training.outcomes import DEFAULT_OUTCOME, Outcome


class ReasonDefinition(NamedTuple):
    bit: int
    """The bit index in `Image.reason_bits`. It is stored in the database, so it must not change."""
    label: str
    """May contain the placeholder `{outcome}`, for the title of an outcome."""


REASONS = {
    Reason.UNREADABLE: ReasonDefinition(0, "Unreadable"),
    Reason.NOT_A_MAMMOGRAM: ReasonDefinition(1, "Not a mammogram"),
    Reason.FOR_PROCESSING: ReasonDefinition(2, "Raw, for processing"),
    Reason.CONTRAST_ENHANCED: ReasonDefinition(3, "Contrast-enhanced"),
    Reason.SPECIAL_VIEW: ReasonDefinition(4, "Special view"),
    Reason.DUPLICATE: ReasonDefinition(5, "Duplicate"),
    Reason.IMPLANT: ReasonDefinition(6, "Implant"),
    Reason.UNLABELLED: ReasonDefinition(7, "No {outcome}"),
    Reason.LABEL_CONFLICT: ReasonDefinition(8, "Labels disagree"),
    Reason.BIRADS_0: ReasonDefinition(9, "BI-RADS 0"),
    Reason.BIRADS_6: ReasonDefinition(10, "BI-RADS 6"),
    Reason.SUSPECTED_IMPLANT: ReasonDefinition(11, "Suspected implant"),
    Reason.SUSPECTED_CLIPS: ReasonDefinition(12, "Suspected clips"),
    Reason.BAD_SCAN: ReasonDefinition(13, "Bad scan"),
    Reason.UNCERTAIN_MASK: ReasonDefinition(14, "Uncertain mask"),
    Reason.TAG_CONFLICT: ReasonDefinition(15, "Tags disagree with pixels"),
    Reason.SCANNED_FILM: ReasonDefinition(16, "Scanned film"),
}

UNREADABLE_LABELS = {
    Unreadable.NOT_AN_IMAGE: "not DICOM, PNG, JPEG, TIFF or PGM",
    Unreadable.NO_PIXELS: "a header with no pixels",
    Unreadable.DAMAGED: "damaged or cut short",
    Unreadable.UNSUPPORTED: "an encoding that cannot be read",
    Unreadable.TOO_LARGE: "over the size limit",
    Unreadable.NO_ACCESS: "the worker may not open it",
    Unreadable.DECODER_CRASHED: "it crashed the decoder",
}

PATIENT_PROBLEM_LABELS = {
    PatientIdProblem.MISSING: "some images have no patient id",
    PatientIdProblem.CONSTANT: "every image has the same patient id",
    PatientIdProblem.NEVER_REPEATS: "no two images share a patient id",
}


def encode_reasons(reasons: Iterable[Reason]) -> int:
    """Return the bitmask of `reasons`, as stored in `Image.reason_bits`."""
    bits = 0
    for reason in reasons:
        bits |= 1 << REASONS[reason].bit
    return bits


@cache
def decode_reasons(bits: int) -> tuple[Reason, ...]:
    return tuple(reason for reason, definition in REASONS.items() if bits & (1 << definition.bit))


LABEL_REASON_BITS = encode_reasons(LABEL_REASONS)
UNLABELLED_BITS = encode_reasons([Reason.UNLABELLED])


def decode_outcome_reasons(reason_bits: int, outcome_reason_bits: int) -> tuple[Reason, ...]:
    """Decode `reason_bits`, taking the label reasons from `outcome_reason_bits` only."""
    return decode_reasons((reason_bits & ~LABEL_REASON_BITS) | outcome_reason_bits)


def list_inapplicable_reasons(outcome: Outcome) -> set[str]:
    """Return the reason codes that mark the extra codes of outcomes other than `outcome`."""
    own_reasons = {extra.reason for extra in outcome.extra_codes}
    return {reason for reason in EXTRA_CODE_REASONS if reason not in own_reasons}


def get_reason_label(reason: Reason, outcome: Outcome = DEFAULT_OUTCOME) -> str:
    return REASONS[reason].label.format(outcome=outcome.title)
