"""Read a patient list: one id per line, or a table with a patient id column.

An entry that matches no patient causes no later error, so every ambiguous line is rejected here.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from preprocessing.labels.cells import parse_id
from preprocessing.labels.errors import TableError
from preprocessing.labels.headers import HEADER_SEARCH_LINE_COUNT, find_candidate_columns
from preprocessing.labels.options import TableOptions
from preprocessing.labels.records import Line
from preprocessing.labels.sheets import read_sheets
from preprocessing.labels.words import normalise_words

# The fraction of a hospital's ids that must share an unusual format for a list to use it too.
MIN_FORMAT_FRACTION = 0.25

_GROUP = r"(?=\S*\d)#?\w+(?:[./+\-\u2010-\u2015]\w+)*"
# Single spaces may separate a prefix, groups and a check letter: `AB 77`, `943 476 5919`.
_ID_PATTERN = re.compile(rf"(?:[^\W\d]{{1,3}} )?{_GROUP}(?: {_GROUP})*(?: [^\W\d])?")
_TWO_IDS_PATTERN = re.compile(r"\w{5,} \w{5,}")
_ALPHANUMERIC_ID_PATTERN = re.compile(r"[A-Za-z]*[0-9][A-Za-z0-9]*")
_NHS_NUMBER_PATTERN = re.compile(r"[0-9]{3} [0-9]{3} [0-9]{4}")
_SEPARATOR_PATTERN = re.compile(r"[\s/,+]+")
_ID_WORDS = r"id|ids|mrns?|pid|nhs|no|nr|num|numbers?|nummer|numero|pat|pt"
_ID_LABEL_PATTERN = re.compile(rf"({_ID_WORDS}) ", re.IGNORECASE)
_ID_HEADER_PATTERN = re.compile(rf".+ ({_ID_WORDS})|id")
_TITLE_PATTERN = re.compile(rf"\b({_ID_WORDS}|opt\w*|patients?|list|withdraw\w*)\b")
_DATE = r"(?:19|20)\d\d([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:19|20)\d\d|\d\d?/\d\d?/\d\d"
_DATE_PATTERN = re.compile(_DATE)
_DATE_OR_YEAR_PATTERN = re.compile(rf"\b(?:{_DATE}|(?:19|20)\d\d)\b")
_MAX_ID_LENGTH = 64  # PS3.5 table 6.2-1, LO.


def normalise_patient_id(patient_id: str) -> str:
    """Return `patient_id` without case, separators or leading zeros, which data entry alters."""
    alphanumeric_id = unicodedata.normalize("NFKC", patient_id).casefold().replace(" ", "")
    if not alphanumeric_id.isalnum():
        alphanumeric_id = re.sub(r"[\W_]", "", alphanumeric_id)
    return alphanumeric_id.lstrip("0") or alphanumeric_id[:1]


class _KnownIds:
    """The hospital's patient ids, which are loaded only if a line is ambiguous."""

    def __init__(self, load_ids: Callable[[], Collection[str]]) -> None:
        self._load_ids = load_ids

    @cached_property
    def _ids(self) -> set[str]:
        return set(self._load_ids())

    @cached_property
    def _normalised_ids(self) -> set[str]:
        return set(map(normalise_patient_id, self._ids)) - {""}

    @cached_property
    def _format_counts(self) -> Counter[str]:
        return Counter(map(_get_format, self._ids))

    @cached_property
    def _shape_counts(self) -> Counter[str]:
        return Counter(map(_get_shape, self._ids))

    @cached_property
    def _min_count(self) -> float:
        return max(2, MIN_FORMAT_FRACTION * len(self._ids))

    def __contains__(self, text: str) -> bool:
        return normalise_patient_id(text) in self._normalised_ids

    def has_format(self, text: str) -> bool:
        return self._format_counts[_get_format(text)] >= self._min_count

    def has_shape(self, text: str) -> bool:
        return self._shape_counts[_get_shape(text)] >= self._min_count


class _Header(NamedTuple):
    line: Line
    id_indices: list[int]
    # The columns that are not checked for known ids: `id_indices`, and those named as other data.
    unchecked_indices: set[int]


def _get_format(text: str) -> str:
    """Return `text` with `a` for each run of letters and `9` for each run of digits."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text))


def _get_shape(text: str) -> str:
    """Return `text` without separators, with `a` for each letter and `9` for each digit."""
    return "".join("9" if symbol.isdigit() else "a" for symbol in text if symbol.isalnum())


def read_patient_list(
    path: Path, encoding: str, load_known_ids: Callable[[], Collection[str]] = frozenset
) -> frozenset[str]:
    """Return the normalised ids in every sheet of the file at `path`.

    Raises `TableError`, naming the line, for an entry that is not exactly one id. An unusual
    entry, such as one without digits, is valid if the ids from `load_known_ids` have its format.
    """
    patient_ids: set[str] = set()
    known_ids = _KnownIds(load_known_ids)
    location = str(path)
    try:
        sheets = read_sheets(path, TableOptions(encoding=encoding), include_headerless=True)
        if not any(sheets.values()):
            raise TableError(
                "the file is empty, which may indicate a failed export. "
                "For a list of no patients, write only the header `patient`."
            )
        for name, lines in sheets.items():
            location = f"{path}, sheet {name!r}" if name else str(path)
            patient_ids.update(map(normalise_patient_id, _parse_sheet(lines, known_ids)))
    except TableError as error:
        raise TableError(f"{location}: {error}") from None
    return frozenset(patient_ids)


def _parse_sheet(lines: list[Line], known_ids: _KnownIds) -> Iterator[str]:
    """Yield the ids in `lines`. Lists are often concatenated, so a header may follow ids."""
    has_header = any(map(_find_id_columns, lines[:HEADER_SEARCH_LINE_COUNT]))
    header: _Header | None = None
    for line in lines:
        if id_indices := _find_id_columns(line):
            header = _build_header(line, id_indices)
        elif header:
            yield from _parse_row(line, header, known_ids)
        elif not _is_title(line, known_ids, is_above_header=has_header, is_first=line is lines[0]):
            cells = [cell for cell in line.cells if cell]
            if len(cells) > 1:
                raise TableError(
                    f"line {line.number} has several cells, and no header identifies the patient "
                    "id column. Set that column's header to `patient`, or list one id per line."
                )
            yield _parse_cell(cells[0], f"line {line.number}", known_ids)


def _build_header(line: Line, id_indices: list[int]) -> _Header:
    data_indices = {
        index
        for index, name in enumerate(line.cells)
        if name and not _ID_HEADER_PATTERN.fullmatch(normalise_words(name))
    }
    return _Header(line, id_indices, data_indices.union(id_indices))


def _find_id_columns(line: Line) -> list[int]:
    """Return the indices of the patient id columns if `line` is a header."""
    if any(map(_is_regular_id, line.cells)):  # Such as `patient1`, or `MRN,20533`.
        return []
    cells = ["" if re.search(r"\d", cell) else cell for cell in line.cells]
    return find_candidate_columns(cells)["patient"]


def _is_title(line: Line, known_ids: _KnownIds, *, is_above_header: bool, is_first: bool) -> bool:
    """Return whether `line`, which no header precedes, is a title and contains no id."""
    cells = [cell for cell in line.cells if cell]
    text = " ".join(cells)
    if not (is_above_header or (is_first and _TITLE_PATTERN.search(normalise_words(text)))):
        return False
    if _is_regular_id(cells[0]) or cells[0] in known_ids:
        return False
    words = _DATE_OR_YEAR_PATTERN.sub("", text).split()
    return not any(
        re.search(r"\d{3}|[^\W\d]\d", word) or (index == 0 and word[0].isdigit())
        for index, word in enumerate(words)
    )


def _parse_row(line: Line, header: _Header, known_ids: _KnownIds) -> list[str]:
    names, id_indices = header.line.cells, header.id_indices
    if len(line.cells) == 1 < len(names):  # An id that was appended without delimiters.
        return [_parse_cell(line.cells[0], f"line {line.number}", known_ids)]
    if len(names) == 1 and any(line.cells[1:]):
        raise TableError(
            f"line {line.number} has several cells, but the header has one. List one id per line."
        )
    patient_ids = [
        _parse_cell(cell, f"column {names[index]!r}, line {line.number}", known_ids)
        for index in id_indices
        if (cell := line.get_cell(index))
    ]
    if not patient_ids:
        raise TableError(
            f"line {line.number} has no patient id in the column "
            f"{names[id_indices[0]]!r}. Add the id, or remove the line."
        )
    for index, cell in enumerate(line.cells):
        if index in header.unchecked_indices or len(normalise_patient_id(cell)) <= 2:
            continue
        if cell in known_ids and not any(patient_id in known_ids for patient_id in patient_ids):
            name = header.line.get_cell(index)
            raise TableError(
                f"line {line.number}: {patient_ids[0]!r} is not a known patient id, but {cell!r} "
                f"in column {repr(name) if name else index + 1} is. Set the header `patient` "
                "only on the column of this hospital's ids."
            )
    return patient_ids


def _parse_cell(cell: str, location: str, known_ids: _KnownIds) -> str:
    try:
        patient_id = parse_id(cell)
    except ValueError:
        raise TableError(
            f"{location}: the id {cell} has lost digits in a spreadsheet. "
            "Format the column as text, and enter the id again."
        ) from None
    if _is_regular_id(patient_id):
        is_valid = not _is_several_ids(cell, known_ids)
    else:
        is_valid = patient_id in known_ids or known_ids.has_format(patient_id)
    if not (is_valid and normalise_patient_id(patient_id)):
        raise TableError(
            f"{location}: {cell[:_MAX_ID_LENGTH]!r} is not one patient id. Write one id and "
            "nothing else on each line, or set the header `patient` on the id column only."
        )
    return patient_id


def _is_several_ids(cell: str, known_ids: _KnownIds) -> bool:
    """Return whether `cell`, such as `712 713`, is several ids rather than one id in groups."""
    groups = _SEPARATOR_PATTERN.split(cell)
    if len(groups) == 1 or _is_nhs_number(cell):
        return False
    known_count = sum(group in known_ids for group in groups if normalise_patient_id(group) != "0")
    if not known_count or parse_id(cell) in known_ids or known_ids.has_format(cell):
        return False
    return known_count == len(groups) == 2 or not known_ids.has_shape(cell)


def _is_nhs_number(text: str) -> bool:
    """Return whether `text` has groups of 3, 3 and 4 digits, and a modulus 11 check digit."""
    if not _NHS_NUMBER_PATTERN.fullmatch(text):
        return False
    digits = map(int, text.replace(" ", ""))
    return math.sumprod(digits, range(10, 0, -1)) % 11 == 0


def _is_regular_id(text: str) -> bool:
    """Return whether `text` has a format that is valid without the hospital's known ids."""
    text = unicodedata.normalize("NFKC", text)
    if _ALPHANUMERIC_ID_PATTERN.fullmatch(text) or _NHS_NUMBER_PATTERN.fullmatch(text):
        return len(text) <= _MAX_ID_LENGTH  # A fast path for the most frequent formats.
    if len(text) > _MAX_ID_LENGTH or not _ID_PATTERN.fullmatch(text):
        return False
    return not (
        _ID_LABEL_PATTERN.match(text)
        or _TWO_IDS_PATTERN.search(text)
        or any(map(_DATE_PATTERN.fullmatch, text.split()))
    )
