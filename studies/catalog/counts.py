"""The format of `Inventory.stored_counts`, which REST serves as it is stored."""

from pydantic import BaseModel, ConfigDict, Field

from federation import protocol
from preprocessing.reasons import PatientIdProblem, Reason, Unreadable
from training.outcomes import DEFAULT_OUTCOME

NO_CODE = "none"


class InventoryCounts(BaseModel):
    """Stored counts. `codes` and `reasons` cover the default outcome, whose name keys `codes`."""

    model_config = ConfigDict(serialize_by_alias=True)

    images: int
    patients: int
    codes: dict[str, int] = Field(alias=DEFAULT_OUTCOME.name)  # type: ignore[literal-required]
    reasons: dict[Reason, int]
    unreadable: dict[Unreadable, int]
    unmatched_rows: int
    patient_problem: PatientIdProblem | None


def build_stored_counts(counts: protocol.IndexCounts) -> dict[str, object]:
    """Serialise `counts` for the default outcome only, since every coordinator may read them."""
    default_counts = counts.labels.get(
        DEFAULT_OUTCOME.name, protocol.LabelCounts(codes={}, reasons={})
    )
    stored_counts = InventoryCounts.model_validate(
        {
            "images": counts.image_count,
            "patients": counts.patient_count,
            DEFAULT_OUTCOME.name: default_counts.codes,
            "reasons": counts.reasons | default_counts.reasons,
            "unreadable": counts.unreadable,
            "unmatched_rows": counts.unmatched_row_count,
            "patient_problem": counts.patient_problem,
        }
    )
    return stored_counts.model_dump(mode="json")
