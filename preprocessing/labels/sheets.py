"""Read a delimited text file or a workbook as lines of text cells."""

import csv
import io
import json
import re
import signal
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from preprocessing.filesystem import open_regular_file
from preprocessing.labels import workbook_process
from preprocessing.labels.errors import TableError
from preprocessing.labels.headers import HEADER_SEARCH_LINE_COUNT, compute_header_score
from preprocessing.labels.options import TableOptions
from preprocessing.labels.records import Line
from preprocessing.labels.workbook_process import (
    CELL_LIMIT_MESSAGE,
    MAX_CELL_COUNT,
    SIZE_LIMIT_HINT,
    format_unreadable_message,
)

MAX_FILE_MB = 50
MAX_UNPACKED_MB = 250
MAX_LINE_COUNT = 500_000
# The memory limit of `workbook_process` grows with the workbook's unpacked size.
BASE_MEMORY_MB = 300
MEMORY_MB_PER_UNPACKED_MB = 16
MAX_MEMORY_MB = 1500
WORKBOOK_TIMEOUT_SECONDS = 120

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_DELIMITERS = ",;\t|"
_REMOVE_ZERO_WIDTH_CHARACTERS = str.maketrans("", "", "\ufeff\u200b\u200e\u200f")
_ENCODING_HINT = "Set --encoding to the file's encoding, such as cp1252 or utf-16."


def read_sheets(
    path: Path, options: TableOptions, *, include_headerless: bool = False
) -> dict[str, list[Line]]:
    """Return the non-empty lines of each sheet at `path`, in descending order of header score.

    Sheets after the first that have no recognised header are omitted unless `include_headerless`
    is true. A text file is one sheet with an empty name.
    """
    try:
        with open_regular_file(path) as file:
            data = file.read(MAX_FILE_MB * 10**6 + 1)
    except OSError as error:
        raise TableError(f"the file cannot be opened: {error.strerror}.") from error
    if len(data) > MAX_FILE_MB * 10**6:
        raise TableError(f"the file exceeds the limit of {MAX_FILE_MB} MB. {SIZE_LIMIT_HINT}")
    if not data.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE)):
        text = _decode_text(data, options.encoding)
        if max(map(text.count, _DELIMITERS)) > MAX_CELL_COUNT:
            raise TableError(CELL_LIMIT_MESSAGE)
        return {"": _collect_non_empty_lines(_parse_csv(text, _detect_delimiter(text, options)))}
    sheets = _read_workbook(data, options.sheet)
    scores = {name: _compute_sheet_score(lines, options) for name, lines in sheets.items()}
    best_name, *other_names = sorted(sheets, key=lambda name: scores[name], reverse=True)
    if not include_headerless:
        other_names = [name for name in other_names if scores[name] > 0]
    return {name: sheets[name] for name in [best_name, *other_names]}


def _decode_text(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise TableError(f"{encoding!r} is not a known text encoding. {_ENCODING_HINT}") from error
    except UnicodeError as error:
        raise TableError(f"is not {encoding} text ({error}). {_ENCODING_HINT}") from error
    if "\0" in text:
        raise TableError(f"is not {encoding} text (it contains NUL bytes). {_ENCODING_HINT}")
    return text


def _detect_delimiter(text: str, options: TableOptions) -> str:
    """Return the delimiter for `text` with the highest header score, then the most cells."""
    first_lines = list(islice(io.StringIO(text, newline=""), HEADER_SEARCH_LINE_COUNT))

    def rank_delimiter(delimiter: str) -> tuple[int, int]:
        ranks = []
        for line in first_lines:
            cells = [_strip_cell(cell).strip('"') for cell in line.split(delimiter)]
            ranks.append((compute_header_score(cells, options), len(cells)))
        return max(ranks, default=(0, 0))

    return max(_DELIMITERS, key=rank_delimiter)


def _parse_csv(text: str, delimiter: str) -> Iterator[Line]:
    # Strict mode rejects an unclosed quote, which would consume the following rows. It also
    # rejects spaces after a closing quote, which are harmless and so are removed first.
    text = re.sub(rf'"[ \xa0]+(?=[{delimiter}\r\n]|\Z)', '"', text)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = 1
    try:
        for cells in reader:
            yield Line(line_number, [_strip_cell(cell) for cell in cells])
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"line {line_number} is not valid CSV ({error}). Check for an unmatched quotation mark."
        ) from error


def _read_workbook(data: bytes, requested_sheet: str | None) -> dict[str, list[Line]]:
    """Return the non-empty lines of the selected sheets of `data`, via `workbook_process`."""
    max_memory_mb = min(
        BASE_MEMORY_MB + MEMORY_MB_PER_UNPACKED_MB * _get_unpacked_size(data) // 10**6,
        MAX_MEMORY_MB,
    )
    command = [sys.executable, "-P", workbook_process.__file__]
    command += [str(max_memory_mb * 10**6), str(int(WORKBOOK_TIMEOUT_SECONDS) + 1)]
    if requested_sheet is not None:
        command.append(requested_sheet)
    try:
        process = subprocess.run(
            command, input=data, capture_output=True, timeout=WORKBOOK_TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise TableError(
            f"reading the workbook exceeds the limit of {WORKBOOK_TIMEOUT_SECONDS} seconds. "
            f"{SIZE_LIMIT_HINT}"
        ) from error
    # pyo3 panics, instead of raising `MemoryError`, if it cannot allocate a Python object.
    if process.returncode == -signal.SIGABRT or b"MemoryError" in process.stderr:
        raise TableError(
            f"the workbook exceeds the limit of {max_memory_mb} MB of memory for its size. "
            f"{SIZE_LIMIT_HINT}"
        )
    if process.returncode:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TableError(format_unreadable_message(last_line or f"status {process.returncode}"))
    output = json.loads(process.stdout)
    if "error" in output:
        raise TableError(output["error"])
    return {
        name: _collect_non_empty_lines(
            Line(number, [_strip_cell(cell) for cell in cells]) for number, cells in lines
        )
        for name, lines in output["sheets"].items()
    }


def _get_unpacked_size(data: bytes) -> int:
    """Return the unpacked size in bytes that the workbook `data` declares.

    Raises `TableError` if the size exceeds `MAX_UNPACKED_MB`.
    """
    if not data.startswith(_ZIP_SIGNATURE):
        return len(data)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked_size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise TableError(format_unreadable_message(error)) from error
    if unpacked_size > MAX_UNPACKED_MB * 10**6:
        raise TableError(
            f"the unpacked workbook exceeds the limit of {MAX_UNPACKED_MB} MB. {SIZE_LIMIT_HINT}"
        )
    return unpacked_size


def _compute_sheet_score(lines: list[Line], options: TableOptions) -> int:
    first_lines = lines[:HEADER_SEARCH_LINE_COUNT]
    return max((compute_header_score(line.cells, options) for line in first_lines), default=0)


def _strip_cell(cell: str) -> str:
    if not cell.isascii():
        cell = cell.translate(_REMOVE_ZERO_WIDTH_CHARACTERS)
    return cell.strip()


def _collect_non_empty_lines(lines: Iterable[Line]) -> list[Line]:
    non_empty_lines = list(islice((line for line in lines if any(line.cells)), MAX_LINE_COUNT + 1))
    if len(non_empty_lines) > MAX_LINE_COUNT:
        raise TableError(
            f"the table exceeds the limit of {MAX_LINE_COUNT:,} rows. {SIZE_LIMIT_HINT}"
        )
    return non_empty_lines
