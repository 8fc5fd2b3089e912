"""Read a hospital's label table and match its rows to images. See docs/labels.md."""

from preprocessing.labels.errors import TableError
from preprocessing.labels.matching import match_labels
from preprocessing.labels.options import TableOptions
from preprocessing.labels.records import ImageKey, Label, MatchResult, Row, Table, UnmatchedRow
from preprocessing.labels.table import read_table

__all__ = [
    "ImageKey",
    "Label",
    "MatchResult",
    "Row",
    "Table",
    "TableError",
    "TableOptions",
    "UnmatchedRow",
    "match_labels",
    "read_table",
]
