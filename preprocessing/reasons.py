"""Reason codes for excluded, flagged and annotated images.

The hub imports this module, so it must not import numpy, pydicom or OpenCV.
"""

from collections.abc import Iterable
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    FLAGGED = "flagged"
    EXCLUDED = "excluded"


class Reason(StrEnum):
    UNREADABLE = "unreadable"
    NOT_A_MAMMOGRAM = "not_a_mammogram"
    FOR_PROCESSING = "for_processing"
    CONTRAST_ENHANCED = "contrast_enhanced"
    SPECIAL_VIEW = "special_view"
    DUPLICATE = "duplicate"
    IMPLANT = "implant"
    UNLABELLED = "unlabelled"
    LABEL_CONFLICT = "label_conflict"
    BIRADS_0 = "birads_0"
    BIRADS_6 = "birads_6"
    SUSPECTED_IMPLANT = "suspected_implant"
    SUSPECTED_CLIPS = "suspected_clips"
    BAD_SCAN = "bad_scan"
    UNCERTAIN_MASK = "uncertain_mask"
    TAG_CONFLICT = "tag_conflict"
    SCANNED_FILM = "scanned_film"


class Unreadable(StrEnum):
    """The cause of a read failure. The codes reveal nothing of the file's content."""

    NOT_AN_IMAGE = "not_an_image"
    NO_PIXELS = "no_pixels"
    DAMAGED = "damaged"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too_large"
    NO_ACCESS = "no_access"
    DECODER_CRASHED = "decoder_crashed"


class PatientIdProblem(StrEnum):
    """The reason that a repository's patient ids cannot guarantee a patient-level split."""

    MISSING = "missing"
    CONSTANT = "constant"
    NEVER_REPEATS = "never_repeats"


FLAGS = frozenset(
    {
        Reason.SUSPECTED_IMPLANT,
        Reason.SUSPECTED_CLIPS,
        Reason.BAD_SCAN,
        Reason.UNCERTAIN_MASK,
        Reason.TAG_CONFLICT,
    }
)
NOTES = frozenset({Reason.SCANNED_FILM})
# Each of these reasons marks an extra code of one outcome.
EXTRA_CODE_REASONS = frozenset({Reason.BIRADS_0, Reason.BIRADS_6})
# These describe an image's label for one outcome. All other reasons apply to every outcome.
LABEL_REASONS = EXTRA_CODE_REASONS | {Reason.UNLABELLED, Reason.LABEL_CONFLICT}
EXCLUSIONS = frozenset(Reason) - FLAGS - NOTES


def get_default_status(reasons: Iterable[Reason]) -> Status:
    """Return the default status of an image that has `reasons`."""
    reason_set = set(reasons)
    if reason_set & EXCLUSIONS:
        return Status.EXCLUDED
    return Status.FLAGGED if reason_set & FLAGS else Status.OK
