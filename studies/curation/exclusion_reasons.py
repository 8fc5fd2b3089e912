"""The values of `exclusion_reason`: the pipeline's reason codes and the hub-defined codes."""

from enum import StrEnum

from federation.protocol import EXCLUDE_REASONS
from preprocessing.reasons import Reason
from studies.catalog.reasons import REASONS
from studies.curation.models import DECISION_REASON_LABELS
from studies.curation.rules import CONFIGURABLE_REASONS
from training.outcomes import Outcome

NOT_EXCLUDED = ""
PATIENT_IMPLANT = "patient_implant"
LOW_RESOLUTION = "low_resolution"
OTHER_VIEW = "other_view"
SMALL_HOSPITAL = "small_hospital"
SENT_TO_REVIEW = "sent_to_review"
LABEL_DISPUTED = "label_disputed"

# A decision's reason follows each of these two prefixes.
CLINICIAN_PREFIX = "clinician_"
COORDINATOR_PREFIX = "coordinator_"
# A flag's reason code follows this prefix.
AWAITING_PREFIX = "awaiting_"

UNUSABLE_REASONS = (Reason.UNREADABLE, Reason.NOT_A_MAMMOGRAM, Reason.DUPLICATE)
MISSING_LABEL_REASONS = (Reason.UNLABELLED, Reason.LABEL_CONFLICT)


class ExclusionStage(StrEnum):
    UNUSABLE = "Cannot be used"
    RULES = "Excluded by the study's rules"
    MINIMUM_STANDARD = "Below the minimum standard"
    CLINICIANS = "Excluded by clinicians"
    COORDINATORS = "Excluded by coordinators"
    AWAITING_REVIEW = "Awaiting review"


LABELS_BY_STAGE: dict[ExclusionStage, dict[str, str]] = {
    ExclusionStage.UNUSABLE: {
        str(reason): REASONS[reason].label for reason in (*UNUSABLE_REASONS, *MISSING_LABEL_REASONS)
    },
    ExclusionStage.RULES: {
        str(Reason.IMPLANT): "Implant",
        PATIENT_IMPLANT: "Patient with an implant",
        **{str(reason): REASONS[reason].label for reason in CONFIGURABLE_REASONS},
    },
    ExclusionStage.MINIMUM_STANDARD: {
        LOW_RESOLUTION: "Too few pixels",
        OTHER_VIEW: "Another or an unknown view",
        SMALL_HOSPITAL: "Hospital with too few images",
    },
    ExclusionStage.CLINICIANS: {
        CLINICIAN_PREFIX + reason: DECISION_REASON_LABELS[reason] for reason in EXCLUDE_REASONS
    },
    ExclusionStage.COORDINATORS: {
        COORDINATOR_PREFIX + reason: DECISION_REASON_LABELS[reason] for reason in EXCLUDE_REASONS
    },
    ExclusionStage.AWAITING_REVIEW: {
        **{AWAITING_PREFIX + reason: REASONS[reason].label for reason in CONFIGURABLE_REASONS},
        SENT_TO_REVIEW: "Sent by a coordinator",
        LABEL_DISPUTED: "Label disagrees with a correction",
    },
}
STAGES = {reason: stage for stage, labels in LABELS_BY_STAGE.items() for reason in labels}
AWAITING_REVIEW_REASONS = list(LABELS_BY_STAGE[ExclusionStage.AWAITING_REVIEW])


def get_exclusion_label(exclusion_reason: str, outcome: Outcome) -> str:
    """Return the label of `exclusion_reason` in a study of `outcome`; "" for `NOT_EXCLUDED`."""
    if exclusion_reason == NOT_EXCLUDED:
        return ""
    return LABELS_BY_STAGE[STAGES[exclusion_reason]][exclusion_reason].format(outcome=outcome.title)


def format_exclusion_reason(exclusion_reason: str, outcome: Outcome) -> str:
    if exclusion_reason == NOT_EXCLUDED:
        return "Included"
    return f"{STAGES[exclusion_reason]}: {get_exclusion_label(exclusion_reason, outcome)}"
