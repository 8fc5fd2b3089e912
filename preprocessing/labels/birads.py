"""The BI-RADS assessment: its headers, cell parser, merge order and reason codes."""

import re
from collections.abc import Sequence

from preprocessing.labels.columns import Column, build_ambiguity_error
from preprocessing.labels.outcome_reader import OutcomeReader
from preprocessing.reasons import Reason

OUTCOME_NAME = "birads"

_DESCRIPTION = "BI-RADS assessment"
# In ascending suspicion. An incomplete assessment (0) ranks above a probably benign one (3).
_SUSPICION_ORDER = (1, 2, 3, 0, 4, 5, 6)
_ROMAN_NUMERALS = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
# A shorter column of assessments can plausibly contain only 1 to 4.
_MIN_LINES_FOR_DENSITY_WARNING = 20

_DASHES = r"\-\u2010-\u2015"
_BIRADS_NAME = rf"bi[{_DASHES}\s_]?rads?®?"
_NAME_SUFFIX = rf"[{_DASHES}\s_:.=]*"
# The words of the atlas's names for the categories, in its fourth and fifth editions.
_CATEGORY_WORDS = (
    "incomplete|negative|normal|benign|probably|suspicious|suspicion|low|moderate|high|highly"
    r"|suggestive|of|for|malignancy|malignant|known|biopsy|proven|finding(?:s|\(s\))?|abnormality"
    "|needs?|additional|imaging|evaluation|prior|mammograms?|comparison|assessment|is"
    "|initial|short|interval|follow|up|suggested|should|be|considered|appropriate|action|taken"
)
_CATEGORY_CELL = re.compile(
    rf"""
    (?:(?:acr|{_BIRADS_NAME}|br|category|cat){_NAME_SUFFIX})*
    (?:0?(?P<digit>[0-6])(?:\.0+)?|(?P<roman>iv|vi?|i{{1,3}}))
    (?:[{_DASHES}\s(]*[abc]\b\)?)?
    (?:[{_DASHES}\s:,(]+(?:{_CATEGORY_WORDS}|and/or))*[).]?
    """,
    re.VERBOSE,
)
_FINDING_SEPARATOR = re.compile(
    rf"[$;|+&]|,(?!\s*(?:{_CATEGORY_WORDS})\b)|(?!(?<=\band)/or\b)/|\band\b(?!/or\b)"
)
_DENSITY_GRADE = r"(?:[1-4](?:\.0+)?|iv|i{1,3}|[a-d])"
# An exam between two grades is written `3-4` or `c/d`.
_DENSITY_VALUE = rf"{_DENSITY_GRADE}(?:[{_DASHES}/]{_DENSITY_GRADE})?(?![^\W_]|\.\d)"
_DENSITY = re.compile(
    rf"""
    (?<![a-z])(?:(?:acr|{_BIRADS_NAME}|breast){_NAME_SUFFIX})*
    (?:
        (?:dens(?:ity|it[eéaà]|idade?|iteit)|dichte|composition|type?){_NAME_SUFFIX}
        (?:(?:acr|category|type){_NAME_SUFFIX})?{_DENSITY_VALUE}
        |(?:acr|{_BIRADS_NAME}){_NAME_SUFFIX}(?=[a-d]){_DENSITY_VALUE}
        |(?:heterogeneously|extremely)\ dense|(?:almost\ )?entirely\ fatty?
        |scattered(?:\ areas\ of)?\ fibroglandular(?:\ densit(?:y|ies))?
    )
    """,
    re.VERBOSE,
)
# Alone, `ACR 4` is the French name of the assessment. Beside an assessment, it is the density.
_ACR_GRADE = re.compile(rf"(?<![a-z])acr{_NAME_SUFFIX}{_DENSITY_VALUE}")
_EMPTY_BRACKETS = re.compile(r"\(\s*\)|\[\s*\]")
_MAX_CELL_LENGTH = 1000  # Bounds the backtracking of these patterns.
_NUMERIC_DENSITY_CELL = re.compile(r"[1-4](\.0+)?|i{1,3}|iv")

_ASSESSMENT_HEADER = r"bi ?rads?|\basses"
_DENSITY_HEADER = r"dens|dicht|composi|tissue|parench|gland|pattern|breast type|\b1 (to )?4\b"
# BI-RADS is also the name of the lexicon for findings, and "assessment" has other uses.
_UNRELATED_HEADER = r"shape|margin|\b(date|by|assessor|risk|quality|positioning)\b"
# Generic headers whose column may contain the assessment.
_RESULT_HEADER = r"categor|kategor|result|risultat|final|conclus|befund|beurteil|class|score"


def parse_birads(text: str) -> int | None:
    """Return the category (0 to 6) of one finding in lower-case `text`, or None if invalid."""
    match = _CATEGORY_CELL.fullmatch(text)
    if not match:
        return None
    return int(match["digit"]) if match["digit"] else _ROMAN_NUMERALS[match["roman"]]


def is_birads(cell: str) -> bool:
    return parse_birads(cell.lower()) is not None


def _split_findings(text: str) -> list[str]:
    """Return the assessments in lower-case `text`, without any density.

    If a number could be either, `text` is returned whole, and so is not a valid finding.
    """
    if len(text) > _MAX_CELL_LENGTH:
        return [text]
    remainder = _remove_pattern(_DENSITY, text)
    if _has_acr_density(remainder):
        # In `ACR 2 / 4`, the bare number may be a second finding.
        if _ACR_GRADE.match(remainder) and not re.search(_BIRADS_NAME, remainder):
            return [text]
        remainder = _remove_pattern(_ACR_GRADE, remainder)
    findings = [part.strip() for part in _FINDING_SEPARATOR.split(remainder)]
    # In `2 / IV`, the two notations suggest two scales.
    matches = filter(None, map(_CATEGORY_CELL.fullmatch, findings))
    has_two_notations = len({match["digit"] is None for match in matches}) > 1
    return [text] if has_two_notations else findings


def _remove_pattern(pattern: re.Pattern[str], text: str) -> str:
    """Return `text` without the matches of `pattern` and the punctuation that they leave."""
    remainder, match_count = pattern.subn(" ", text)
    if not match_count:
        return text
    return _EMPTY_BRACKETS.sub("", remainder).strip(" _:.,;/-\u2013\u2014")


def _has_acr_density(text: str) -> bool:
    """Return whether `text` has an ACR grade, and an assessment that is not named ACR."""
    remainder = _remove_pattern(_ACR_GRADE, text)
    if remainder == text or is_birads(text):
        return False
    findings = [part.strip() for part in _FINDING_SEPARATOR.split(remainder)]
    return any(
        finding
        and not re.match(
            rf"acr{_NAME_SUFFIX}[\div]|[{_DASHES}\s(]*(?:{_CATEGORY_WORDS})\b", finding
        )
        for finding in findings
    )


def _find_ambiguous_acr_cells(cells: set[str]) -> set[str]:
    """Return the `cells` that contain only an ACR grade, if another cell uses ACR for density.

    Only a cell with a valid assessment beside its ACR grade is evidence of that use.
    """
    short_cells = [cell for cell in cells if len(cell) <= _MAX_CELL_LENGTH]
    texts = {cell: _remove_pattern(_DENSITY, cell) for cell in short_cells}
    if not any(
        _has_acr_density(text) and any(map(is_birads, _split_findings(cell)))
        for cell, text in texts.items()
    ):
        return set()
    return {
        cell
        for cell, text in texts.items()
        if _ACR_GRADE.search(text) and not _has_acr_density(text)
    }


def _select_most_suspicious(categories: Sequence[int]) -> int:
    return max(categories, key=_SUSPICION_ORDER.index)


def _has_only_density_letters(column: Column) -> bool:
    return {cell.lower() for cell in column.get_distinct_cells()} <= {"a", "b", "c", "d"}


def _check_density_confusion(column: Column, other_columns: Sequence[Column]) -> list[str]:
    """Return a warning if `column` may be density, which BI-RADS graded 1 to 4 before 2013.

    Raises `TableError` if, in addition, one of `other_columns` may be the assessment.
    """
    if "asses" in column.normalised_header:
        return []
    cells = column.get_distinct_cells()
    if not all(_NUMERIC_DENSITY_CELL.fullmatch(cell.lower()) for cell in cells):
        return []
    if any(_has_density_header(other) for other in other_columns):
        return []
    alternatives = [other for other in other_columns if _is_alternative_assessment(other)]
    if alternatives:
        raise build_ambiguity_error(OUTCOME_NAME, _DESCRIPTION, [column, *alternatives])
    if len(column.body) < _MIN_LINES_FOR_DENSITY_WARNING or len(cells) < 3:
        return []
    return [
        f"{column.header!r} holds only 1 to 4, as breast density would. "
        f"Check that it is the assessment, and say so with --column {OUTCOME_NAME}=HEADER."
    ]


def _has_density_header(column: Column) -> bool:
    header = column.normalised_header
    return header == "acr" or re.search(_DENSITY_HEADER, header) is not None


def _is_alternative_assessment(column: Column) -> bool:
    """Return whether `column` has a generic result header and non-binary BI-RADS categories."""
    if not re.search(_RESULT_HEADER, column.normalised_header):
        return False
    is_binary = column.get_distinct_cells() <= {"0", "1"}
    return not is_binary and column.has_majority(is_birads)


READER = OutcomeReader(
    display_name="BI-RADS",
    description=_DESCRIPTION,
    accepted_values="0 to 6",
    header_pattern=re.compile(_ASSESSMENT_HEADER),
    parse_cell=parse_birads,
    merge_values=_select_most_suspicious,
    bilateral_values=(1, 2),
    reason_by_value={0: Reason.BIRADS_0, 6: Reason.BIRADS_6},
    excluded_header_pattern=re.compile(f"{_DENSITY_HEADER}|{_UNRELATED_HEADER}"),
    subheader_pattern=re.compile(f"{_DENSITY_HEADER}|{_ASSESSMENT_HEADER}|{_RESULT_HEADER}"),
    split_cell=_split_findings,
    find_ambiguous_cells=_find_ambiguous_acr_cells,
    is_other_scale=_has_only_density_letters,
    validate_column=_check_density_confusion,
    invalid_column_hint=(
        f"If this is breast density, name the assessment with --column {OUTCOME_NAME}=HEADER."
    ),
)
