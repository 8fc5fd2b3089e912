"""Map a table's columns to fields."""

from collections.abc import Sequence
from dataclasses import dataclass

from preprocessing.labels import words
from preprocessing.labels.cells import LATERALITIES, is_laterality, is_placeholder
from preprocessing.labels.columns import Column, format_headers
from preprocessing.labels.dates import is_formatted_date
from preprocessing.labels.errors import TableError
from preprocessing.labels.headers import find_candidate_columns
from preprocessing.labels.options import (
    EXAM_IDENTIFYING_FIELDS,
    ID_FIELDS,
    METADATA_FIELDS,
    TableOptions,
)
from preprocessing.labels.outcome_columns import detect_outcome_columns, validate_outcome_headers
from preprocessing.labels.outcomes import (
    DEFAULT_OUTCOME,
    OUTCOME_READERS,
    get_outcome_field,
    list_outcome_fields,
)
from preprocessing.labels.records import Line
from preprocessing.labels.words import normalise_words


@dataclass(frozen=True)
class Layout:
    index_by_field: dict[str, int]  # The column index of each field that the table has.
    outcomes: list[str]  # The outcomes that have a column.
    visit_indices: list[int]  # Unmapped columns that may distinguish a patient's exams.
    has_exam_ids: bool  # Whether a row identifies its exam without a date.
    warnings: list[str]


def map_columns(header: Sequence[str], body: Sequence[Line], options: TableOptions) -> Layout:
    """Map the columns in `options.columns`, then detect the other fields from `header`.

    Raises `TableError` unless the table has an outcome column and an id column.
    """
    columns = [Column(index, name, body) for index, name in enumerate(header)]
    mapper = _ColumnMapper(columns, options)

    warnings = []
    for outcome in OUTCOME_READERS:
        warnings += mapper.map_outcome(outcome)
    outcomes = [outcome for outcome in OUTCOME_READERS if mapper.has_outcome(outcome)]
    if not outcomes:
        raise TableError(
            f"no column contains the {OUTCOME_READERS[DEFAULT_OUTCOME].description}, among "
            f"{format_headers(columns)}. Specify the column with "
            f"--column {DEFAULT_OUTCOME}=HEADER."
        )
    for outcome in outcomes:
        validate_outcome_headers(outcome, mapper.column_by_field, options)

    candidates_by_field = mapper.map_metadata()
    if not mapper.has_any_field(ID_FIELDS):
        raise TableError(
            "no single column identifies each row's image or patient, among "
            f"{format_headers(columns)}. "
            "Specify it with --column image=HEADER or --column patient=HEADER."
        )

    # Without its laterality or date, a row would silently apply to the other breast or to
    # another exam. So columns with unrecognised headers are also checked by their content.
    if mapper.is_laterality_missing() and not candidates_by_field["side"]:
        candidates_by_field["side"] = list(
            filter(_is_laterality_column, mapper.list_unmapped_columns())
        )
    visit_columns = []
    if mapper.is_date_missing():
        if not candidates_by_field["date"]:
            candidates_by_field["date"] = list(
                filter(_is_visit_column, mapper.list_unmapped_columns())
            )
        visit_columns = candidates_by_field["date"]

    for field, candidates in candidates_by_field.items():
        if candidates and field not in mapper.column_by_field:
            warnings.append(_format_unmapped_warning(field, candidates))
    return Layout(
        index_by_field={field: column.index for field, column in mapper.column_by_field.items()},
        outcomes=outcomes,
        visit_indices=[column.index for column in visit_columns],
        has_exam_ids=mapper.has_exam_ids(),
        warnings=warnings,
    )


class _ColumnMapper:
    """Accumulates the column of each field, starting from `options.columns`."""

    def __init__(self, columns: Sequence[Column], options: TableOptions) -> None:
        self._columns = columns
        self._configured_headers = options.columns
        self.column_by_field = {
            field: _find_configured_column(name, columns)
            for field, name in options.columns.items()
            if name
        }

    def map_outcome(self, outcome: str) -> list[str]:
        """Detect and map the columns of `outcome`, unless it is configured. Return warnings."""
        is_disabled = outcome != DEFAULT_OUTCOME and self._configured_headers.get(outcome) == ""
        if is_disabled or self.has_outcome(outcome):
            return []
        self.column_by_field |= detect_outcome_columns(outcome, self.list_unmapped_columns())

        validate_column = OUTCOME_READERS[outcome].validate_column
        if validate_column is None or outcome not in self.column_by_field:
            return []
        other_columns = self._list_columns_except([outcome, *METADATA_FIELDS])
        return validate_column(self.column_by_field[outcome], other_columns)

    def map_metadata(self) -> dict[str, list[Column]]:
        """Map each unconfigured metadata field that has exactly one candidate column.

        Returns the candidate columns of every unconfigured metadata field.
        """
        unmapped_columns = self.list_unmapped_columns()
        indices_by_field = find_candidate_columns([column.header for column in unmapped_columns])
        candidates_by_field = {}
        for field, indices in indices_by_field.items():
            if field in self._configured_headers:
                continue
            candidates = [unmapped_columns[index] for index in indices]
            candidates_by_field[field] = candidates
            if len(candidates) == 1:
                self.column_by_field[field] = candidates[0]
        return candidates_by_field

    def has_any_field(self, fields: Sequence[str]) -> bool:
        return any(field in self.column_by_field for field in fields)

    def has_outcome(self, outcome: str) -> bool:
        return self.has_any_field(list_outcome_fields(outcome))

    def is_laterality_missing(self) -> bool:
        """Return whether no field that determines a row's breast is mapped or configured."""
        fields = ["image", "side"]
        for outcome in OUTCOME_READERS:
            fields += [get_outcome_field(outcome, laterality) for laterality in LATERALITIES]
        return not any(self._is_resolved(field) for field in fields)

    def is_date_missing(self) -> bool:
        """Return whether only a date could identify a row's exam, and the date is unresolved."""
        return not self._is_resolved("date") and not self.has_exam_ids()

    def has_exam_ids(self) -> bool:
        """Return whether an image or exam id column has values other than placeholders."""
        return any(
            not is_placeholder(line.get_cell(column.index))
            for field, column in self.column_by_field.items()
            if field in EXAM_IDENTIFYING_FIELDS
            for line in column.body
        )

    def list_unmapped_columns(self) -> list[Column]:
        return self._list_columns_except(list(self.column_by_field))

    def _list_columns_except(self, fields: Sequence[str]) -> list[Column]:
        excluded_indices = {
            column.index for field, column in self.column_by_field.items() if field in fields
        }
        return [column for column in self._columns if column.index not in excluded_indices]

    def _is_resolved(self, field: str) -> bool:
        return field in self.column_by_field or field in self._configured_headers


def _find_configured_column(name: str, columns: Sequence[Column]) -> Column:
    """Return the column whose header is `name`, or whose one-based number is `name`."""
    matches = [column for column in columns if column.header == name]
    if not matches:
        normalised_name = normalise_words(name)
        matches = [
            column
            for column in columns
            if column.header and column.normalised_header == normalised_name
        ]
    if len(matches) == 1:
        return matches[0]
    if matches:
        numbers = " or ".join(str(column.index + 1) for column in matches)
        raise TableError(
            f"several columns have the header {name!r}. Pass --column a number: {numbers}."
        )
    if name.isdecimal() and 1 <= int(name) <= len(columns):
        return columns[int(name) - 1]
    raise TableError(
        f"no column has the header {name!r}. Pass --column one of {format_headers(columns)}."
    )


def _is_laterality_column(column: Column) -> bool:
    if not column.has_majority(is_laterality):
        return False
    # A column that contains only `B` is more likely a density grade than "bilateral".
    return not column.get_distinct_cells() <= {"B", "b"}


def _is_visit_column(column: Column) -> bool:
    """Return whether `column` has visit numbers, years or dates, other than dates of birth."""
    if words.BIRTH.search(column.normalised_header):
        return False
    if words.VISIT.search(column.normalised_header):
        return True
    return column.has_majority(is_formatted_date)


def _format_unmapped_warning(field: str, candidates: Sequence[Column]) -> str:
    return (
        f"The {field} stays empty, though it may be in {format_headers(candidates, ' or ')}. "
        f"Choose with --column {field}=HEADER, or --column {field}= for none."
    )
