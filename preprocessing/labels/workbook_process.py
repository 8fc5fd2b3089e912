"""A script that converts the workbook on standard input to JSON, under resource limits.

calamine allocates the whole rectangle around a sheet's cells before it reports their number, and
aborts the process if that fails. The script imports no mammofed module, so that it starts quickly.

Arguments: the memory limit in bytes, the CPU limit in seconds, and optionally a sheet's name.
Output: `{"sheets": {name: [[line number, cells], ...]}}`, or `{"error": message}`.
"""

import io
import json
import os
import resource
import sys
from datetime import date

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

MAX_CELL_COUNT = 20_000_000
SIZE_LIMIT_HINT = (
    "Export only the rows and columns that describe these images, "
    "and delete any stray cell far below or beside them."
)
CELL_LIMIT_MESSAGE = f"the table exceeds the limit of {MAX_CELL_COUNT:,} cells. {SIZE_LIMIT_HINT}"

type NumberedCells = tuple[int, list[str]]


class WorkbookError(Exception):
    pass


def format_unreadable_message(cause: object) -> str:
    return (
        f"the file cannot be read as a workbook ({cause}). "
        "Save it again as XLSX or CSV, without a password."
    )


def _read_workbook(data: bytes, requested_sheet: str | None) -> dict[str, list[NumberedCells]]:
    lines_by_name = {}
    cell_count = 0
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for name in _select_sheet_names(workbook, requested_sheet):
            try:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
                merged_ranges = sheet.merged_cell_ranges
            except MergedCellsNotSupported:  # An ODS file.
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                merged_ranges = []
            if sheet.end is not None:
                cell_count += (sheet.end[0] + 1) * (sheet.end[1] + 1)
            if cell_count > MAX_CELL_COUNT:
                raise WorkbookError(CELL_LIMIT_MESSAGE)
            cells_by_row = _read_non_empty_rows(sheet)
            del sheet  # Before the next sheet is allocated.
            for (top, column), (bottom, _) in merged_ranges:
                _fill_merged_cell(cells_by_row, top, bottom, column)
            lines_by_name[name] = [(row + 1, cells) for row, cells in sorted(cells_by_row.items())]
    return lines_by_name


def _select_sheet_names(workbook: CalamineWorkbook, requested_sheet: str | None) -> list[str]:
    """Return the names that match `requested_sheet`, or all visible worksheets if it is None."""
    if requested_sheet is None:
        description = "visible sheet"
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    else:
        description = f"sheet {requested_sheet!r}"
        normalised_name = requested_sheet.strip().lower()
        names = [name for name in workbook.sheet_names if name.strip().lower() == normalised_name]
    if not names:
        available_names = ", ".join(map(repr, workbook.sheet_names))
        raise WorkbookError(
            f"the workbook has no {description}. Set --sheet to one of {available_names}."
        )
    return names


def _read_non_empty_rows(sheet: CalamineSheet) -> dict[int, list[str]]:
    """Return the cells of each non-empty row of `sheet`, keyed by zero-based row index."""
    return {
        index: [_format_cell(cell) for cell in row]
        for index, row in enumerate(sheet.to_python(skip_empty_area=False))
        if row.count("") < len(row)
    }


def _fill_merged_cell(
    cells_by_row: dict[int, list[str]], top: int, bottom: int, column: int
) -> None:
    """Copy the merged cell in `column` to the rows from `top` to `bottom` of `cells_by_row`.

    An example is a patient id that spans several findings.
    """
    top_cells = cells_by_row.get(top, [])
    if column >= len(top_cells):
        return
    for row in range(top + 1, min(bottom, next(reversed(cells_by_row))) + 1):
        if row in cells_by_row:
            cells_by_row[row][column] = top_cells[column]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        # From 1e15, a spreadsheet has dropped digits. `has_lost_digits` detects the exponent.
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    if isinstance(cell, date):
        return cell.isoformat()[:10]
    return str(cell)


def _set_resource_limit(name: int, limit: int) -> None:
    _, hard_limit = resource.getrlimit(name)
    if hard_limit != resource.RLIM_INFINITY:
        limit = min(limit, hard_limit)
    resource.setrlimit(name, (limit, limit))


def main(max_bytes: str, max_seconds: str, requested_sheet: str | None = None) -> None:
    _set_resource_limit(resource.RLIMIT_CORE, 0)  # A core dump would contain patients' ids.
    _set_resource_limit(resource.RLIMIT_DATA, int(max_bytes))
    _set_resource_limit(resource.RLIMIT_CPU, int(max_seconds))  # In case the parent is killed.
    try:
        output = json.dumps({"sheets": _read_workbook(sys.stdin.buffer.read(), requested_sheet)})
    except MemoryError:
        os.abort()  # calamine also aborts the process in this case.
    except CalamineError as error:
        # calamine's own limit is higher than `MAX_CELL_COUNT`, and has no exception class.
        is_too_large = "Cell limit exceeded" in str(error)
        message = CELL_LIMIT_MESSAGE if is_too_large else format_unreadable_message(error)
        output = json.dumps({"error": message})
    except WorkbookError as error:
        output = json.dumps({"error": str(error)})
    sys.stdout.write(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
