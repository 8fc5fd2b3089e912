"""Locate a table's header line, and match its cells to fields."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from preprocessing.labels import words
from preprocessing.labels.options import TableOptions
from preprocessing.labels.outcome_reader import OutcomeReader
from preprocessing.labels.outcomes import OUTCOME_READERS
from preprocessing.labels.records import Line
from preprocessing.labels.words import normalise_words

HEADER_SEARCH_LINE_COUNT = 50  # Titles and notes may precede the header.

# Matches a format hint in a header, as in "Implant (Y/N)".
_FORMAT_HINT = re.compile(r"[(\[][^)\]]*([/=]|yy)[^)\]]*[)\]]", re.IGNORECASE)


def split_header(lines: Sequence[Line], options: TableOptions) -> tuple[list[str], list[Line]]:
    """Return the header cells and the body of `lines`, without titles or repeated headers."""

    def rank_line(line: Line) -> tuple[int, int]:
        non_empty_cells = [cell for cell in line.cells if cell]
        return compute_header_score(line.cells, options), len(non_empty_cells)

    header = max(lines[:HEADER_SEARCH_LINE_COUNT], key=rank_line)
    body = [line for line in lines if line.number > header.number and line.cells != header.cells]
    if not body or not _is_subheader_line(header.cells, body[0].cells):
        return header.cells, body
    subheader = body[0].cells
    body = [line for line in body if line.cells != subheader]
    return _merge_header_lines(header.cells, subheader), body


def compute_header_score(cells: Sequence[str], options: TableOptions) -> int:
    """Return the number of fields that `cells` name, plus a bonus if they name an outcome."""
    non_empty_cells = [cell for cell in cells if cell]
    names = {normalise_words(cell) for cell in non_empty_cells}
    candidates = find_candidate_columns(non_empty_cells)
    detected_fields = [field for field, indices in candidates.items() if indices]
    configured_headers = [
        header for header in options.columns.values() if normalise_words(header) in names
    ]
    score = len(detected_fields) + len(configured_headers)
    # A title may also name an outcome, but it is the only cell of its line.
    if len(non_empty_cells) > 1 and any(map(_is_outcome_header, non_empty_cells)):
        score += len(words.HEADER_PATTERNS) if score else 1
    return score


def find_candidate_columns(header: Sequence[str]) -> dict[str, list[int]]:
    """Return, for each metadata field, the indices of the best-matching cells of `header`."""
    names = [normalise_words(_FORMAT_HINT.sub("", cell[:200])).replace(" ", "") for cell in header]
    return {
        field: _match_first_pattern(patterns, names)
        for field, patterns in words.HEADER_PATTERNS.items()
    }


def _match_first_pattern(patterns: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the indices of `names` that match the first of `patterns` with any match."""
    for pattern in patterns:
        indices = [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
        if indices:
            return indices
    return []


def _is_outcome_header(cell: str) -> bool:
    return any(reader.matches_header(cell) for reader in OUTCOME_READERS.values())


def _is_subheader_line(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether `cells` subdivide an outcome's cell of `header`, as `Left` and `Right` do."""
    for parent, first_child, second_child in zip(header, cells, cells[1:], strict=False):
        for reader in OUTCOME_READERS.values():
            if (
                reader.matches_header(parent)
                and _is_subheader(first_child, reader)
                and _is_subheader(second_child, reader)
            ):
                return True
    return False


def _is_subheader(cell: str, reader: OutcomeReader) -> bool:
    if reader.is_value(cell):
        return False
    name = normalise_words(cell)
    if reader.subheader_pattern and reader.subheader_pattern.search(name):
        return True
    return any(word in words.LEFT or word in words.RIGHT for word in name.split())


def _merge_header_lines(header: Sequence[str], subheader: Sequence[str]) -> list[str]:
    """Merge `header` and `subheader`. An outcome's header spans the empty cells to its right."""
    merged_header = []
    spanning_cell = ""
    for parent, child in zip_longest(header, subheader, fillvalue=""):
        if parent:
            spanning_cell = parent if _is_outcome_header(parent) else ""
        if spanning_cell and child:
            merged_header.append(f"{spanning_cell} {child}")
        else:
            merged_header.append(parent or child)
    return merged_header
