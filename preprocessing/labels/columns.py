"""One column of a table, and the messages that list columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from preprocessing.labels.cells import is_blank
from preprocessing.labels.errors import TableError
from preprocessing.labels.records import Line
from preprocessing.labels.words import normalise_words

_SAMPLE_LINE_COUNT = 1000  # The number of lines from which a column's value type is inferred.
_MAX_LISTED_HEADERS = 40
_MAX_HEADER_LENGTH = 60


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    body: Sequence[Line]

    @property
    def normalised_header(self) -> str:
        return normalise_words(self.header)

    def get_distinct_cells(self, line_limit: int | None = None) -> set[str]:
        """Return the distinct non-blank cells in the first `line_limit` lines, or in all lines."""
        cells = {line.get_cell(self.index) for line in self.body[:line_limit]}
        return {cell for cell in cells if not is_blank(cell)}

    def has_majority(self, predicate: Callable[[str], bool]) -> bool:
        """Return whether over half of a sample of the distinct cells satisfy `predicate`."""
        cells = self.get_distinct_cells(_SAMPLE_LINE_COUNT)
        matching_cells = [cell for cell in cells if predicate(cell)]
        return len(matching_cells) > len(cells) / 2


def format_headers(columns: Sequence[Column], separator: str = ", ") -> str:
    headers = [repr(column.header[:_MAX_HEADER_LENGTH]) for column in columns if column.header]
    return separator.join(headers[:_MAX_LISTED_HEADERS])


def build_ambiguity_error(field: str, description: str, columns: Sequence[Column]) -> TableError:
    """Build the error for a `field` that could be in any of `columns`."""
    return TableError(
        f"the {description} could be any of {format_headers(columns)}. "
        f"Choose with --column {field}=HEADER."
    )
