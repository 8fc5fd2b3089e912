"""Read a label table file, and concatenate the sheets of a workbook."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from preprocessing.labels.coded_cells import CodedCellParser
from preprocessing.labels.errors import TableError
from preprocessing.labels.options import DEFAULT_OPTIONS, TableOptions
from preprocessing.labels.records import Line, Table, UnmatchedRow
from preprocessing.labels.sheet_parser import parse_sheet
from preprocessing.labels.sheets import read_sheets


def read_table(path: Path, options: TableOptions = DEFAULT_OPTIONS) -> Table:
    """Read the CSV file or workbook at `path`.

    An invalid row adds a warning. An unusable table raises `TableError`.
    """
    cell_parser = CodedCellParser(options.values)
    try:
        return _parse_sheets(read_sheets(path, options), options, cell_parser)
    except TableError as error:
        raise TableError(f"{path.name}: {error}") from error


def _parse_sheets(
    sheets: Mapping[str, list[Line]], options: TableOptions, cell_parser: CodedCellParser
) -> Table:
    """Parse the first of `sheets`, and append sheets with equal columns and disjoint row keys."""
    first_name, *other_names = sheets
    first_table = parse_sheet(sheets[first_name], options, cell_parser)
    if not other_names:
        return first_table

    tables = {first_name: first_table}
    row_keys = _collect_row_keys(first_table)
    skipped_names_by_reason = defaultdict(list)
    for name in other_names:
        try:
            table = parse_sheet(sheets[name], options, cell_parser)
        except TableError:
            skipped_names_by_reason["cannot be read in the same way"].append(name)
            continue
        sheet_row_keys = _collect_row_keys(table)
        if table.columns != first_table.columns:
            skipped_names_by_reason["have other columns"].append(name)
        # Overlapping row keys indicate a second reading, a draft or an extract.
        elif row_keys & sheet_row_keys:
            skipped_names_by_reason["label the same images again"].append(name)
        else:
            tables[name] = table
            row_keys |= sheet_row_keys

    warnings = [
        f"Read {_format_names(tables)}, and not {_format_names(names)}, whose rows {reason}. "
        "--sheet chooses another."
        for reason, names in skipped_names_by_reason.items()
    ]
    table = _concatenate_tables(tables) if len(tables) > 1 else first_table
    return replace(table, warnings=warnings + table.warnings)


def _collect_row_keys(table: Table) -> set[object]:
    """Return the key of each row of `table`: its image, else its patient, exam and laterality."""
    return {
        row.image or (row.patient.casefold(), row.exam_key, row.laterality) for row in table.rows
    }


def _concatenate_tables(tables: Mapping[str, Table]) -> Table:
    """Concatenate `tables`, which are keyed by sheet name and have the same columns."""
    rows = []
    warnings = [f"Read the sheets {_format_names(tables)} as one table."]
    skipped_rows = []
    for name, table in tables.items():
        rows += [replace(row, sheet=name) for row in table.rows]
        warnings += [f"Sheet {name!r}: {warning}" for warning in table.warnings]
        skipped_rows += [
            UnmatchedRow.from_sheet(name, row.line, row.explanation) for row in table.skipped_rows
        ]
    first_table = next(iter(tables.values()))
    return Table(rows, warnings, first_table.columns, skipped_rows)


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
