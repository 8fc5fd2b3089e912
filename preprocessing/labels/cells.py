"""Parsers of metadata cells. Each raises `ValueError` for text that it does not recognise."""

import re
import unicodedata
from typing import NamedTuple

from preprocessing.labels import words
from preprocessing.labels.spreadsheets import has_lost_digits, strip_number_format
from preprocessing.labels.words import normalise_words

LATERALITIES = ("L", "R")
STANDARD_VIEWS = ("CC", "MLO")

_BLANK_CELLS = frozenset(
    ["", "-", "--", "\u2013", "\u2014", "_", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none"]
)
_PLACEHOLDER = re.compile(
    r"""
    [\W_]*
    (?:removed|redacted|deleted|masked|hidden|unknown|unk|missing|empty|blank|dummy|none|null|n/?a
    |anon(?:ym(?:e|ous|i[sz]ed|isiert))?|de-?identified|not[ _]?(?:available|specified)
    |x+|0[0.]*|9{6,}|(?<=-)1)?
    [\W_]*
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MAX_PLACEHOLDER_LENGTH = 64
_DITTO_MARKS = frozenset(['"', "''", "\u201d", "\u3003", "ditto", "idem"])
_LATERALITY_BY_WORD = {
    **dict.fromkeys(words.LEFT, "L"),
    **dict.fromkeys(words.RIGHT, "R"),
    **dict.fromkeys(words.BILATERAL, "B"),
}
_LATERALITY_STOP_WORDS = words.BREAST | {"and"}
_IMPLANT_BY_WORD = {
    **dict.fromkeys([*words.YES, *_LATERALITY_BY_WORD, "implant", "silicone", "saline"], True),
    **dict.fromkeys(words.NO, False),
    "unknown": None,
}
# The ACR's abbreviations for the views of PS3.16 CID 4014, and the modifiers of CID 4015.
_VIEW_PATTERN = re.compile(
    "(?P<prefix>left|right|l|r)??"
    "(?P<view>cc|mlo|ml|lmo|lm|xccl|xccm|xcc|fb|sio|iso|at|cv|tan)"
    "(?P<displaced>id)?(?P<suffix>left|right|l|r)?"
)
_SPECIAL_VIEW_PATTERN = re.compile("spot|mag")
_UNSPECIFIED_VIEWS = frozenset(["ccmlo", "mlocc", "ccandmlo", "both", "all", "unknown"])


class ParsedView(NamedTuple):
    position: str = ""
    laterality: str = ""
    is_implant_displaced: bool = False


def normalise_cell(cell: str) -> str:
    """Return `cell` case-folded, with single spaces, and with `;` in place of line breaks."""
    lines = unicodedata.normalize("NFKC", cell).casefold().strip().splitlines()
    single_spaced_lines = [" ".join(line.split()) for line in lines]
    return strip_number_format(";".join(single_spaced_lines))


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANK_CELLS


def is_id(cell: str) -> bool:
    return not is_blank(cell) and cell.lower() not in _DITTO_MARKS


def is_placeholder(text: str) -> bool:
    """Return whether `text` is empty or an anonymiser's replacement value, such as `REMOVED`."""
    return len(text) <= _MAX_PLACEHOLDER_LENGTH and _PLACEHOLDER.fullmatch(text) is not None


def parse_id(cell: str) -> str:
    """Return the id in `cell` without spreadsheet formatting. Leading zeros are preserved."""
    if has_lost_digits(cell):
        raise ValueError(f"id {cell!r} is a rounded number; expected every digit.")
    return strip_number_format(cell) if is_id(cell) else ""


def is_laterality(cell: str) -> bool:
    cell_words = _split_laterality_words(cell)
    return bool(cell_words) and all(word in _LATERALITY_BY_WORD for word in cell_words)


def is_laterality_list(cell: str) -> bool:
    """Return whether `cell` lists both sides separately: true for `L/R`, false for `bilateral`."""
    lateralities = {_LATERALITY_BY_WORD.get(word) for word in _split_laterality_words(cell)}
    return lateralities.issuperset(LATERALITIES)


def parse_laterality(text: str) -> str:
    """Return `L`, `R` or `B` (bilateral), or an empty string if `text` names no side."""
    text_words = _split_laterality_words(text)
    if not text_words:
        return ""
    if not is_laterality(text):
        raise ValueError(f"{text!r} is not a laterality; expected left, right or bilateral.")
    lateralities = {_LATERALITY_BY_WORD[word] for word in text_words}
    return lateralities.pop() if len(lateralities) == 1 else "B"


def parse_view(text: str) -> ParsedView:
    """Parse lower-case `text`, which may include a laterality (`rcc`) or an implant (`mloid`)."""
    letters = re.sub(r"[\W_]", "", text)
    letters = letters.replace("craniocaudal", "cc").replace("mediolateraloblique", "mlo")
    if not letters or letters in _UNSPECIFIED_VIEWS:
        return ParsedView()
    if special_view := _SPECIAL_VIEW_PATTERN.search(letters):
        return ParsedView(special_view[0].upper())
    match = _VIEW_PATTERN.fullmatch(letters)
    if not match:
        raise ValueError(f"{text!r} is not a view position; expected a code such as CC or MLO.")
    laterality = _LATERALITY_BY_WORD.get(match["prefix"] or match["suffix"], "")
    return ParsedView(match["view"].upper(), laterality, bool(match["displaced"]))


def parse_implant(text: str) -> bool | None:
    """Return whether `text` reports an implant, or None if it is empty or `unknown`."""
    if not text:
        return None
    keyword = normalise_words(text)
    if keyword not in _IMPLANT_BY_WORD:
        raise ValueError(f"{text!r} is not an implant status; expected yes, no or unknown.")
    return _IMPLANT_BY_WORD[keyword]


def _split_laterality_words(cell: str) -> list[str]:
    cell_words = normalise_words(cell.lower()).split()
    return [word for word in cell_words if word not in _LATERALITY_STOP_WORDS]
