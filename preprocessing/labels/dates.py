"""Convert date cells to DICOM's format, YYYYMMDD."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, timedelta

from preprocessing.labels.options import DateOrder
from preprocessing.labels.spreadsheets import strip_number_format

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TIME_SUFFIX = re.compile(r"(?:,?\s+|T)\d{1,2}:\d\d.*")
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/. 年]+(\d\d?)[-/. 月]+(\d\d?)[.日]?|(\d{4})(\d\d)(\d\d)(?:t?\d{4}[\d.]*)?"
)
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)")
_NAMED_MONTH = re.compile(
    r"(?:(\d\d?)\w{0,2}\W+([a-z]{3})[a-z]*|([a-z]{3})[a-z]*\W+(\d\d?)\w{0,2})\W+(\d{4}|\d\d)"
)
# The range of spreadsheet serial dates for the years 1954 to 2091.
_SERIAL_DATE = re.compile(r"([2-6]\d{4})(?:[.,]\d+)?")
_SERIAL_EPOCH = date(1899, 12, 30)


def is_complete_date(text: str) -> bool:
    return len(text) == 8 and text.isdigit()


def is_formatted_date(cell: str) -> bool:
    """Return whether `cell` is a date other than a serial date, which could be any number."""
    if _SERIAL_DATE.fullmatch(cell):
        return False
    return bool(_parse_date(cell, "dmy") or _parse_date(cell, "mdy"))


def parse_dates(cells: Iterable[str], order: DateOrder | None) -> tuple[dict[str, str], list[str]]:
    """Return the date of each of `cells`, and the cells whose day and month are ambiguous.

    If `order` is None, it is inferred from `cells`. An ambiguous cell, or one that is not a
    complete date, maps to its own text.
    """
    distinct_cells = list(dict.fromkeys(cells))
    day_first = {cell: _parse_date(cell, "dmy") for cell in distinct_cells}
    month_first = {cell: _parse_date(cell, "mdy") for cell in distinct_cells}
    order = order or _infer_date_order(day_first, month_first)
    if order:
        ordered_dates = day_first if order == "dmy" else month_first
        return {cell: ordered_dates[cell] or cell for cell in distinct_cells}, []

    dates = {}
    ambiguous_cells = []
    for cell in distinct_cells:
        candidates = {day_first[cell], month_first[cell]} - {""}
        if len(candidates) > 1:
            ambiguous_cells.append(cell)
        dates[cell] = candidates.pop() if len(candidates) == 1 else cell
    return dates, ambiguous_cells


def _infer_date_order(
    day_first: Mapping[str, str], month_first: Mapping[str, str]
) -> DateOrder | None:
    """Return `dmy` if a cell parses only in `day_first`, or `mdy` if only in `month_first`.

    Return None if neither or both conditions are true.
    """
    requires_day_first = any(day_first[cell] and not month_first[cell] for cell in day_first)
    requires_month_first = any(month_first[cell] and not day_first[cell] for cell in day_first)
    if requires_day_first == requires_month_first:
        return None
    return "dmy" if requires_day_first else "mdy"


def _parse_date(cell: str, order: DateOrder) -> str:
    """Return `cell` as YYYYMMDD, or an empty string if it is not a complete, valid date."""
    text = _TIME_SUFFIX.sub("", strip_number_format(cell)).lower()
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = [group for group in match.groups() if group]
        return _format_date(year, int(month), int(day))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = match.group(1, 2) if order == "dmy" else match.group(2, 1)
        return _format_date(match[3], int(month), int(day))
    if match := _NAMED_MONTH.fullmatch(text):
        day, month_name = match[1] or match[4], match[2] or match[3]
        if month_name in _MONTHS:
            return _format_date(match[5], _MONTHS.index(month_name) + 1, int(day))
    if match := _SERIAL_DATE.fullmatch(text):
        return f"{_SERIAL_EPOCH + timedelta(days=int(match[1])):%Y%m%d}"
    return ""


def _format_date(year_text: str, month: int, day: int) -> str:
    """Return `year_text`, `month` and `day` as YYYYMMDD, or an empty string for an invalid date."""
    year = int(year_text)
    if len(year_text) == 2:
        year += 1900 if year >= 69 else 2000  # POSIX's rule for %y.
    try:
        return f"{date(year, month, day):%Y%m%d}"
    except ValueError:
        return ""
