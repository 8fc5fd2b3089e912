"""The data types of table reading and label matching."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from preprocessing.labels.cells import is_placeholder
from preprocessing.reasons import PatientIdProblem, Reason

# The name and value of one non-empty attribute of `ExamIds`.
type ExamKey = tuple[str, str]


class ExamIds(NamedTuple):
    """The identifiers of an exam, in descending reliability. An unknown identifier is empty."""

    study_uid: str
    accession: str
    date: str

    def list_keys(self) -> list[ExamKey]:
        return [(name, value) for name, value in zip(self._fields, self, strict=True) if value]

    def get_most_reliable(self) -> str:
        return self.study_uid or self.accession or self.date

    def drop_placeholders(self, placeholders: frozenset[ExamKey]) -> ExamIds:
        if not placeholders:
            return self
        keys = zip(self._fields, self, strict=True)
        return ExamIds(*("" if key in placeholders else key[1] for key in keys))


class Line(NamedTuple):
    """The text cells of one CSV record or worksheet row. `number` starts at 1."""

    number: int
    cells: list[str]

    def get_cell(self, index: int) -> str:
        """Return the cell at `index`, or an empty string if the line is shorter."""
        return self.cells[index] if index < len(self.cells) else ""


@dataclass(frozen=True, slots=True)
class Row:
    """A parsed record of one image, breast, exam or finding. Unknown text fields are empty.

    `values`, `raw_values` and `value_errors` are keyed by outcome name.
    """

    line: int
    image: str = ""
    patient: str = ""
    study_uid: str = ""
    exam: str = ""  # An accession number, or any other exam id.
    date: str = ""  # YYYYMMDD, or the cell's text if that is not a complete date.
    laterality: str = ""  # L, R, or B for bilateral.
    view_position: str = ""
    implant: bool | None = None
    values: Mapping[str, int] = field(default_factory=dict)  # Class codes.
    raw_values: Mapping[str, str] = field(default_factory=dict)  # Cell texts, including blanks.
    error: str = ""  # Invalidates the row for every outcome.
    value_errors: Mapping[str, str] = field(default_factory=dict)  # Each invalidates one outcome.
    visit_cells: tuple[str, ...] = ()  # Unmapped cells that may distinguish the patient's exams.
    sheet: str = ""  # Set only if several sheets are read.

    @property
    def exam_ids(self) -> ExamIds:
        return ExamIds(self.study_uid, self.exam, self.date)

    @property
    def exam_key(self) -> str:
        """The first non-empty exam identifier. A placeholder is used only if there is no other."""
        values = filter(None, (self.exam, self.study_uid, self.date))
        return min(values, key=is_placeholder, default="")

    @property
    def has_any_error(self) -> bool:
        return bool(self.error or self.value_errors)

    def has_error(self, outcome: str) -> bool:
        return bool(self.error) or outcome in self.value_errors

    def get_valid_value(self, outcome: str) -> int | None:
        """Return the class code of `outcome`, or None if it is absent or has an error."""
        return None if self.has_error(outcome) else self.values.get(outcome)

    def format_errors(self) -> str:
        """Return `error` and `value_errors` as one message, which is empty for a valid row."""
        messages = [self.error, *self.value_errors.values()]
        return "; ".join(filter(None, messages))


@dataclass(frozen=True)
class UnmatchedRow:
    line: int
    explanation: str  # May quote cells, so it must not leave the hospital.

    @classmethod
    def from_sheet(cls, sheet: str, line: int, explanation: str) -> Self:
        """Build an instance whose explanation names `sheet`, unless `sheet` is empty."""
        return cls(line, f"{explanation} (sheet {sheet!r})" if sheet else explanation)


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    warnings: list[str]
    columns: dict[str, str]  # Field name -> column header.
    skipped_rows: list[UnmatchedRow]  # Lines without an id, and lines of another modality.


@dataclass(frozen=True, slots=True)
class ImageKey:
    """The path and DICOM attributes by which rows are matched to an image file."""

    path: str  # POSIX, relative to the image directory.
    patient_id: str = ""
    study_uid: str = ""
    accession: str = ""
    study_date: str = ""  # YYYYMMDD
    sop_uid: str = ""
    laterality: str = ""  # L or R
    view_position: str = ""  # CC, MLO or another code

    @property
    def exam_ids(self) -> ExamIds:
        return ExamIds(self.study_uid, self.accession, self.study_date)


@dataclass(frozen=True, slots=True)
class Label:
    """The identifiers of one image, and its class code for each outcome that has one.

    `values`, `raw_values` and `outcome_reasons` are keyed by outcome name.
    """

    patient: str
    exam: str  # Unique within the patient; may be empty.
    laterality: str  # From the file if present, otherwise from the table.
    view_position: str
    values: Mapping[str, int]
    raw_values: Mapping[str, str]  # The cell text of each entry in `values`.
    image_reasons: tuple[Reason, ...]  # Apply to every outcome.
    outcome_reasons: Mapping[str, tuple[Reason, ...]]
    # Every patient id in the table's rows for this image, for opt-outs.
    table_patients: tuple[str, ...] = ()
    has_exam_id: bool = False  # If false, several exams of the patient may share `exam`.

    def get_reasons(self, outcome: str) -> tuple[Reason, ...]:
        """Return the reason codes that apply to this image in a study of `outcome`."""
        return self.image_reasons + self.outcome_reasons.get(outcome, ())


@dataclass(frozen=True)
class MatchResult:
    labels: list[Label]  # One per image, in the order of the images.
    unmatched_rows: list[UnmatchedRow]
    patient_problem: PatientIdProblem | None
