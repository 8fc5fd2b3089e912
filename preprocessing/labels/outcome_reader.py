"""The `OutcomeReader` type, which reads one outcome from a label table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from preprocessing.labels.columns import Column
from preprocessing.labels.words import normalise_words
from preprocessing.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class OutcomeReader:
    """The column detection, cell parser and row merge function of one outcome.

    Header patterns are searched in the result of `normalise_words`.
    """

    # For messages: the name of the scale, the name of its column's content, and its range.
    display_name: str
    description: str
    accepted_values: str

    header_pattern: re.Pattern[str]
    # Lower-case text -> class code, or None if the text is not a value of this outcome.
    parse_cell: Callable[[str], int | None]
    # The class codes of several findings for one unit -> the one code among them that applies.
    merge_values: Callable[[Sequence[int]], int]
    # The class codes that apply to both breasts if a row has no laterality.
    bilateral_values: Sequence[int]
    reason_by_value: Mapping[int, Reason] = field(default_factory=dict)

    # Headers that match `header_pattern` but belong to another quantity.
    excluded_header_pattern: re.Pattern[str] | None = None
    # Cells of a second header line that subdivide this outcome's header, besides left and right.
    subheader_pattern: re.Pattern[str] | None = None
    # Lower-case text -> the text of each finding in it, without the values of other scales.
    split_cell: Callable[[str], list[str]] | None = None
    # The distinct lower-case cells of a column -> the cells that are ambiguous in that column.
    find_ambiguous_cells: Callable[[set[str]], set[str]] | None = None
    # Identifies columns to discard, by their cells, if several headers match.
    is_other_scale: Callable[[Column], bool] | None = None
    # (detected column, other columns) -> warnings. May raise `TableError`.
    validate_column: Callable[[Column, Sequence[Column]], list[str]] | None = None
    # Appended to the error for a column in which no cell can be parsed.
    invalid_column_hint: str = ""

    def matches_header(self, header: str) -> bool:
        name = normalise_words(header)
        if self.excluded_header_pattern and self.excluded_header_pattern.search(name):
            return False
        return self.header_pattern.search(name) is not None

    def is_value(self, cell: str) -> bool:
        """Return whether `cell` is exactly one finding of this outcome."""
        return self.parse_cell(cell.lower()) is not None

    def split_findings(self, cell: str) -> list[str]:
        """Return the stripped findings of `cell`, including empty ones."""
        parts = self.split_cell(cell.lower()) if self.split_cell else [cell]
        return [part.strip() for part in parts]
