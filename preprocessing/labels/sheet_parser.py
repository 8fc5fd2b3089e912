"""Parse the lines of one CSV file or worksheet into a `Table`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from preprocessing.labels.cells import is_blank
from preprocessing.labels.coded_cells import CodedCellParser
from preprocessing.labels.dates import is_complete_date, parse_dates
from preprocessing.labels.errors import TableError
from preprocessing.labels.headers import split_header
from preprocessing.labels.layout import Layout, map_columns
from preprocessing.labels.options import TableOptions
from preprocessing.labels.outcomes import OUTCOME_READERS, format_value_option, list_outcome_fields
from preprocessing.labels.records import Line, Row, Table, UnmatchedRow
from preprocessing.labels.rows import RowParser, is_footer

_MAX_WARNING_COUNT = 20
_MAX_LINES_PER_WARNING = 5
_MAX_FINDINGS_PER_EXAM = 20  # Bounds the backward scan if every row has the same id.

_MISSING_ID_MESSAGE = "names no image, patient or exam"
_OTHER_MODALITY_MESSAGE = "assesses an ultrasound or MRI exam"
_CONTINUATION_MESSAGE = (
    "is followed by a more suspicious finding that has no id; give every row its id"
)
_PARTIAL_DATE_MESSAGE = "the date is not understood as a whole one; write it as YYYY-MM-DD"


def parse_sheet(
    lines: Sequence[Line], options: TableOptions, cell_parser: CodedCellParser
) -> Table:
    if not lines:
        raise TableError("the table is empty; expected a header and a row for each label.")
    header, body = split_header(lines, options)
    layout = map_columns(header, body, options)
    _validate_single_header(header, body, layout.index_by_field)
    date_by_cell, date_warnings = _parse_date_column(body, layout, options)
    row_parser = RowParser(
        layout,
        len(header),
        cell_parser,
        date_by_cell,
        _find_ambiguous_cells(body, layout, cell_parser),
    )
    rows, skipped_rows = _parse_body(body, row_parser)
    if not any(row.values for row in rows):
        raise _build_no_values_error(rows, layout.outcomes[0])

    line_messages = [(row.line, row.format_errors()) for row in rows if row.has_any_error]
    line_messages += [(row.line, row.explanation) for row in skipped_rows]
    line_messages += row_parser.warnings + date_warnings
    return Table(
        rows=rows,
        warnings=layout.warnings + _summarise_messages(line_messages),
        columns={field: header[index] for field, index in layout.index_by_field.items()},
        skipped_rows=skipped_rows,
    )


def _parse_body(body: Sequence[Line], parser: RowParser) -> tuple[list[Row], list[UnmatchedRow]]:
    """Return the rows of `body`, and the lines that were skipped."""
    rows: list[Row] = []
    skipped_rows = []
    for line in body:
        if parser.is_other_modality(line):
            skipped_rows.append(UnmatchedRow(line.number, _OTHER_MODALITY_MESSAGE))
        elif is_footer(line):
            skipped_rows.append(UnmatchedRow(line.number, _MISSING_ID_MESSAGE))
        elif parser.has_id(line):
            rows.extend(parser.parse_rows(line))
        else:
            skipped_rows.append(UnmatchedRow(line.number, _MISSING_ID_MESSAGE))
            for continuation_row in parser.parse_rows(line):
                _invalidate_preceding_rows(rows, continuation_row)
    return rows, skipped_rows


def _validate_single_header(
    header: Sequence[str], body: Sequence[Line], index_by_field: Mapping[str, int]
) -> None:
    """Raise `TableError` if `body` has an appended table with a different column order."""
    index_by_header = {header[index]: index for index in index_by_field.values() if header[index]}
    for line in body:
        repeated_headers = index_by_header.keys() & line.cells
        if len(repeated_headers) < 2:
            continue
        if any(line.get_cell(index_by_header[name]) != name for name in repeated_headers):
            raise TableError(
                f"line {line.number} starts another table, with its columns in another order. "
                "Put all rows under one header."
            )


def _invalidate_preceding_rows(rows: list[Row], continuation_row: Row) -> None:
    """Invalidate the values in the last exam of `rows` that `continuation_row` would override.

    A blank id often means "same as above", in which case the preceding rows are incomplete.
    """
    if not rows or not continuation_row.values:
        return
    for index in _list_last_exam_indices(rows):
        row = rows[index]
        if {row.laterality, continuation_row.laterality} == {"L", "R"}:
            continue
        value_errors = dict(row.value_errors)
        for outcome, continuation_value in continuation_row.values.items():
            value = row.get_valid_value(outcome)
            if value is None:
                continue
            if OUTCOME_READERS[outcome].merge_values([value, continuation_value]) != value:
                value_errors[outcome] = _CONTINUATION_MESSAGE
        if value_errors != row.value_errors:
            rows[index] = replace(row, value_errors=value_errors)


def _list_last_exam_indices(rows: Sequence[Row]) -> list[int]:
    """Return the indices of the trailing `rows` that have the same ids as the last row."""
    last_row = rows[-1]
    last_ids = (last_row.image, last_row.patient, last_row.exam_key)
    indices = []
    for index in reversed(range(len(rows))[-_MAX_FINDINGS_PER_EXAM:]):
        row = rows[index]
        if (row.image, row.patient, row.exam_key) != last_ids:
            break
        indices.append(index)
    return indices


def _parse_date_column(
    body: Sequence[Line], layout: Layout, options: TableOptions
) -> tuple[dict[str, str], list[tuple[int, str]]]:
    """Return the date of each distinct cell, and a warning for each line with a partial date."""
    if "date" not in layout.index_by_field:
        return {}, []
    cell_by_line = {line.number: line.get_cell(layout.index_by_field["date"]) for line in body}
    date_by_cell, ambiguous_cells = parse_dates(cell_by_line.values(), options.date_order)
    # If rows name their image or exam, a date only has to differ from other dates.
    if layout.has_exam_ids:
        return date_by_cell, []

    warnings = []
    for line_number, cell in cell_by_line.items():
        if ambiguous_cells and cell == ambiguous_cells[0]:
            raise TableError(
                f"line {line_number}: the date {cell!r} has an ambiguous day and month. "
                "Set --date-order to dmy or mdy."
            )
        if not is_complete_date(date_by_cell[cell]) and not is_blank(cell):
            warnings.append((line_number, _PARTIAL_DATE_MESSAGE))
    return date_by_cell, warnings


def _find_ambiguous_cells(
    body: Sequence[Line], layout: Layout, cell_parser: CodedCellParser
) -> dict[str, set[str]]:
    """Return, for each outcome, the cells of `body` that are ambiguous within their column."""
    cells_by_outcome = {}
    for outcome in layout.outcomes:
        fields = layout.index_by_field.keys() & list_outcome_fields(outcome)
        cells = {line.get_cell(layout.index_by_field[field]) for field in fields for line in body}
        cells_by_outcome[outcome] = cell_parser.find_ambiguous_cells(outcome, cells)
    return cells_by_outcome


def _build_no_values_error(rows: Sequence[Row], outcome: str) -> TableError:
    """Build the error for a table in which none of `rows` has a value for `outcome`."""
    reader = OUTCOME_READERS[outcome]
    cells = sorted({row.raw_values.get(outcome, "")[:40] for row in rows} - {""})
    if cells:
        message = (
            f"no {reader.display_name} value is understood, among "
            f"{', '.join(map(repr, cells[:10]))}. Map letter codes or a national scale with "
            f"{format_value_option(outcome)}. {reader.invalid_column_hint}"
        )
        return TableError(message.rstrip())
    message = f"has no row with a {reader.description} under its header."
    invalid_row = next((row for row in rows if row.has_any_error), None)
    if invalid_row:
        message += f" Line {invalid_row.line} {invalid_row.format_errors()}."
    return TableError(message)


def _summarise_messages(line_messages: Sequence[tuple[int, str]]) -> list[str]:
    """Return one warning per distinct message in `line_messages`, with its first line numbers."""
    lines_by_message = defaultdict(list)
    for line_number, message in sorted(set(line_messages)):
        lines_by_message[message].append(line_number)
    warnings = [
        f"{_format_line_numbers(line_numbers)}: {message}."
        for message, line_numbers in list(lines_by_message.items())[:_MAX_WARNING_COUNT]
    ]
    omitted_count = len(lines_by_message) - _MAX_WARNING_COUNT
    if omitted_count > 0:
        warnings.append(f"{omitted_count} more faults are not listed.")
    return warnings


def _format_line_numbers(line_numbers: Sequence[int]) -> str:
    if len(line_numbers) == 1:
        return f"Line {line_numbers[0]}"
    text = "Lines " + ", ".join(map(str, line_numbers[:_MAX_LINES_PER_WARNING]))
    omitted_count = len(line_numbers) - _MAX_LINES_PER_WARNING
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
