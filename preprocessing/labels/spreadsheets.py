"""Remove the number formatting that spreadsheets apply to numeric ids and codes."""

import re
import unicodedata
from decimal import Decimal

_ZERO_DECIMALS = re.compile(r"(\d+)[.,]0{1,2}")
# Periods and ASCII spaces are not separators: national ids contain them, in DICOM headers too.
_THOUSANDS_SEPARATED = re.compile(r"[1-9]\d{0,2}(?:[,\xa0\u202f]\d{3})+")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,](\d+)[eE]\+(\d{1,2})")


def strip_number_format(cell: str) -> str:
    """Return `cell` without spreadsheet formatting.

    `20586908.0`, `20,586,908` and `2.0586908E+07` return `20586908`; `="007"` returns `007`.
    A rounded number, such as `2.06E+07`, is returned unchanged.
    """
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    cell = cell.removeprefix("'")
    if not cell[:1].isdigit():
        return cell
    if cell.isdigit():
        return unicodedata.normalize("NFKC", cell)
    if match := _ZERO_DECIMALS.fullmatch(cell):
        return match[1]
    if _THOUSANDS_SEPARATED.fullmatch(cell):
        return re.sub(r"\D", "", cell)
    if _SCIENTIFIC_NOTATION.fullmatch(cell) and not has_lost_digits(cell):
        number = Decimal(cell.replace(",", "."))
        return str(int(number)) if number == int(number) else cell
    return cell


def has_lost_digits(cell: str) -> bool:
    """Return whether `cell` is in scientific notation with fewer decimals than its exponent."""
    match = _SCIENTIFIC_NOTATION.fullmatch(cell)
    return match is not None and len(match[1]) < int(match[2])
