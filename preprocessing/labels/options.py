"""A hospital's settings for reading its label table."""

import re
from dataclasses import dataclass, field
from typing import Literal

from preprocessing.labels.errors import TableError
from preprocessing.labels.outcomes import OUTCOME_READERS, list_outcome_fields

ID_FIELDS = ("image", "patient", "study_uid", "exam")
METADATA_FIELDS = (*ID_FIELDS, "date", "side", "view", "implant", "modality")
# A row with one of these fields identifies its exam without a date.
EXAM_IDENTIFYING_FIELDS = ("image", "exam", "study_uid")

PatientSource = Literal["table", "file", "name", "folder"]
DateOrder = Literal["dmy", "mdy"]


def list_fields() -> list[str]:
    """Return every field name that `TableOptions.columns` accepts."""
    fields: list[str] = list(METADATA_FIELDS)
    for outcome in OUTCOME_READERS:
        fields.extend(list_outcome_fields(outcome))
    return fields


@dataclass(frozen=True)
class TableOptions:
    """Options for parsing a label table.

    Stored as JSON in the worker's `site.json`, so attribute names and values must not change.
    """

    encoding: str = "utf-8-sig"
    sheet: str | None = None
    # Field name -> column header or number. An empty header leaves the field unread.
    columns: dict[str, str] = field(default_factory=dict)
    # Local code -> standard code. A key's prefix ("side:", "view:", "implant:", or an outcome
    # name and a colon) selects the field; a key without a prefix is for the default outcome.
    values: dict[str, str] = field(default_factory=dict)
    # "table" uses the table's id and falls back to the DICOM Patient ID; "file" uses the latter.
    patient_from: PatientSource = "table"
    # A regular expression that extracts the id from the file name or the directory path.
    patient_pattern: str | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        fields = list_fields()
        for name in self.columns:
            if name not in fields:
                raise TableError(
                    f"--column: {name!r} is not a field name. Use one of {', '.join(fields)}."
                )
        if self.patient_pattern is None:
            return
        if not self.is_patient_in_path:
            raise TableError(
                "--patient-pattern requires --patient-from name or folder; "
                f"got {self.patient_from!r}."
            )
        try:
            re.compile(self.patient_pattern)
        except re.error as error:
            raise TableError(
                f"--patient-pattern is not a valid regular expression: {error}."
            ) from error

    @property
    def is_patient_in_path(self) -> bool:
        return self.patient_from in ("name", "folder")


DEFAULT_OPTIONS = TableOptions()
