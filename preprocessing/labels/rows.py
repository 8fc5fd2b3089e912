"""Parse one line of a table into `Row` objects."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from preprocessing.labels import words
from preprocessing.labels.cells import ParsedView, is_blank, is_id, is_laterality_list, parse_id
from preprocessing.labels.coded_cells import CodedCellParser
from preprocessing.labels.layout import Layout
from preprocessing.labels.options import ID_FIELDS
from preprocessing.labels.outcomes import (
    FIELD_SUFFIXES,
    OUTCOME_READERS,
    format_value_option,
    get_outcome_field,
)
from preprocessing.labels.records import Line, Row
from preprocessing.labels.spreadsheets import strip_number_format
from preprocessing.labels.words import normalise_words

_FOOTER_CELL = re.compile(r"#|(grand |sub)?totals?\b|(sum|count|average|mean):?$", re.IGNORECASE)
_SINGLE_TOKEN = re.compile(r"\w\S*")
_UID = re.compile(r"[012](\.\d+){3,}")  # PS3.5 9.1
_MAX_QUOTED_LENGTH = 40

_OVERFLOW_ERROR = "has more cells than the header; put quotes round text that holds a separator"
_TWO_BREASTS_ERROR = "lists two sides and several categories; give each breast a row"


class _LineMetadata(NamedTuple):
    """The fields that all rows of one line share."""

    image: str
    patient: str
    study_uid: str
    exam: str
    date: str
    laterality: str
    view_position: str
    implant: bool | None
    has_laterality_list: bool  # The laterality cell lists both sides, as `L/R` does.
    error: str


class _OutcomeCells(NamedTuple):
    """The parsed outcome cells of one row, keyed by outcome name."""

    values: dict[str, int]
    raw_values: dict[str, str]
    errors: dict[str, str]


class RowParser:
    def __init__(
        self,
        layout: Layout,
        column_count: int,
        cell_parser: CodedCellParser,
        date_by_cell: Mapping[str, str],
        ambiguous_cells_by_outcome: Mapping[str, set[str]],
    ) -> None:
        self._ambiguous_cells_by_outcome = ambiguous_cells_by_outcome
        self._index_by_field = layout.index_by_field
        self._visit_indices = layout.visit_indices
        self._outcome_indices = _group_outcome_columns_by_laterality(layout)
        self._column_count = column_count
        self._cell_parser = cell_parser
        self._date_by_cell = {
            cell: strip_number_format(date)
            for cell, date in date_by_cell.items()
            if not is_blank(cell)
        }
        self._id_indices = [
            index for field, index in layout.index_by_field.items() if field in ID_FIELDS
        ]
        # The line number and message of each invalid cell that does not invalidate its row.
        self.warnings: list[tuple[int, str]] = []

    def has_id(self, line: Line) -> bool:
        return any(is_id(line.get_cell(index)) for index in self._id_indices)

    def is_other_modality(self, line: Line) -> bool:
        """Return whether the modality cell of `line` names ultrasound or MRI but no mammogram."""
        modality = self._get_cell(line, "modality")
        if not modality:
            return False
        text = normalise_words(modality)
        return bool(words.OTHER_MODALITY.search(text)) and not words.MAMMOGRAPHY.search(text)

    def parse_rows(self, line: Line) -> list[Row]:
        """Return one row for `line`, or one for each breast if each breast has a column."""
        if any(line.cells[self._column_count :]):
            return [self._build_overflow_row(line)]

        metadata = self._parse_metadata(line)
        visit_cells = tuple(map(line.get_cell, self._visit_indices))
        rows = []
        for column_laterality, index_by_outcome in self._outcome_indices.items():
            if {metadata.laterality, column_laterality} == {"L", "R"}:
                continue  # The line is for one breast, and these columns are for the other.
            outcome_cells = self._parse_outcome_cells(
                line,
                index_by_outcome,
                is_for_two_breasts=metadata.has_laterality_list and not column_laterality,
            )
            rows.append(
                Row(
                    line=line.number,
                    image=metadata.image,
                    patient=metadata.patient,
                    study_uid=metadata.study_uid,
                    exam=metadata.exam,
                    date=metadata.date,
                    laterality=column_laterality or metadata.laterality,
                    view_position=metadata.view_position,
                    implant=metadata.implant,
                    values=outcome_cells.values,
                    raw_values=outcome_cells.raw_values,
                    error=metadata.error,
                    value_errors=outcome_cells.errors,
                    visit_cells=visit_cells,
                )
            )
        return rows

    def _build_overflow_row(self, line: Line) -> Row:
        """Build an invalid row from the first cell of `line`; the others may have shifted."""
        first_cell = line.cells[0]
        return Row(
            line=line.number,
            image=first_cell if self._index_by_field.get("image") == 0 else "",
            patient=first_cell if self._index_by_field.get("patient") == 0 else "",
            error=_OVERFLOW_ERROR,
        )

    def _parse_metadata(self, line: Line) -> _LineMetadata:
        errors: dict[str, str] = {}
        parser = self._cell_parser
        image = self._parse_field(line, "image", parse_id, errors) or ""
        patient = self._parse_field(line, "patient", parse_id, errors) or ""
        study_uid = self._parse_field(line, "study_uid", parse_id, errors) or ""
        exam = self._parse_field(line, "exam", parse_id, errors) or ""
        laterality = self._parse_field(line, "side", parser.parse_laterality, errors) or ""
        view = self._parse_field(line, "view", parser.parse_view, errors) or ParsedView()
        implant = self._parse_field(line, "implant", parser.parse_implant, errors)

        if not study_uid and _UID.fullmatch(exam):
            study_uid, exam = exam, ""
        if image:
            # A row that names its image does not need a laterality or a view position.
            for field in ("side", "view"):
                if field in errors:
                    self.warnings.append((line.number, errors.pop(field)))
        has_laterality_list = laterality == "B" and is_laterality_list(self._get_cell(line, "side"))
        return _LineMetadata(
            image=image,
            patient=patient,
            study_uid=study_uid,
            exam=exam,
            date=self._date_by_cell.get(self._get_cell(line, "date"), ""),
            laterality=laterality or view.laterality,
            view_position=view.position,
            implant=view.is_implant_displaced or implant,
            has_laterality_list=has_laterality_list,
            error="; ".join(errors.values()),
        )

    def _parse_field[T](
        self, line: Line, field: str, parse_cell: Callable[[str], T], errors: dict[str, str]
    ) -> T | None:
        """Return the value of `field`, or None if its cell is absent or invalid.

        An invalid cell adds a message to `errors`.
        """
        index = self._index_by_field.get(field)
        if index is None or index >= len(line.cells):
            return None
        try:
            return parse_cell(line.cells[index])
        except ValueError:
            errors[field] = _format_cell_error(field, line.cells[index])
            return None

    def _parse_outcome_cells(
        self, line: Line, index_by_outcome: Mapping[str, int], *, is_for_two_breasts: bool
    ) -> _OutcomeCells:
        parsed = _OutcomeCells(values={}, raw_values={}, errors={})
        for outcome, index in index_by_outcome.items():
            cell = line.get_cell(index)
            parsed.raw_values[outcome] = cell
            if index >= len(line.cells):
                continue
            if is_for_two_breasts and len(set(OUTCOME_READERS[outcome].split_findings(cell))) > 1:
                parsed.errors[outcome] = _TWO_BREASTS_ERROR
                continue
            if cell in self._ambiguous_cells_by_outcome[outcome]:
                parsed.errors[outcome] = _format_cell_error(outcome, cell)
                continue
            try:
                value = self._cell_parser.parse_outcome(outcome, cell)
            except ValueError:
                parsed.errors[outcome] = _format_cell_error(outcome, cell)
                continue
            if value is not None:
                parsed.values[outcome] = value
        return parsed

    def _get_cell(self, line: Line, field: str) -> str:
        index = self._index_by_field.get(field)
        return "" if index is None else line.get_cell(index)


def is_footer(line: Line) -> bool:
    """Return whether `line` is a footnote or a line of totals."""
    first_cell, *other_cells = line.cells
    if _FOOTER_CELL.match(first_cell) and not re.search(r"[\d.]", first_cell):
        return True
    return not any(other_cells) and not _SINGLE_TOKEN.fullmatch(first_cell)


def _group_outcome_columns_by_laterality(layout: Layout) -> dict[str, dict[str, int]]:
    """Return laterality -> outcome name -> column index, for the outcome columns of `layout`."""
    groups: dict[str, dict[str, int]] = {}
    for laterality in FIELD_SUFFIXES:
        for outcome in layout.outcomes:
            field = get_outcome_field(outcome, laterality)
            if field in layout.index_by_field:
                groups.setdefault(laterality, {})[outcome] = layout.index_by_field[field]
    return groups


def _format_cell_error(field: str, cell: str) -> str:
    text = cell[:_MAX_QUOTED_LENGTH]
    if field in ID_FIELDS:
        return f"a spreadsheet has rounded the {field} id to {text}; export that column as text"
    name = OUTCOME_READERS[field].display_name if field in OUTCOME_READERS else field
    return f"{name} {text!r} is not understood; map it with {format_value_option(field)}"
