"""CSV output that is safe to open in a spreadsheet application."""

import csv
import io
import re
from collections.abc import Iterable

# Also matches after a semicolon or a tab, which are cell delimiters in some locales.
_FORMULA_START_PATTERN = re.compile(r"^(?=\s*[=+\-@]|[\t\r])|(?<=[;\t\r\n])(?=[ \"]*[=+\-@])")


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Escape text in `cell` that would be evaluated as a formula (OWASP, "CSV Injection")."""
    return _FORMULA_START_PATTERN.sub("'", cell) if isinstance(cell, str) else cell
