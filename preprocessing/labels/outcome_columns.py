"""Detect the columns that contain outcomes."""

from collections.abc import Mapping, Sequence

from preprocessing.labels import words
from preprocessing.labels.columns import Column, build_ambiguity_error, format_headers
from preprocessing.labels.errors import TableError
from preprocessing.labels.options import TableOptions
from preprocessing.labels.outcomes import OUTCOME_READERS, get_outcome_field, list_outcome_fields

# These mean "right" only as a header's last word. Elsewhere they are "re-read", "diagnosis" and
# a German article.
_AMBIGUOUS_RIGHT_WORDS = frozenset({"re", "dx", "der"})


def detect_outcome_columns(outcome: str, columns: Sequence[Column]) -> dict[str, Column]:
    """Return the members of `columns` that contain `outcome`, keyed by field name.

    The result has no column, one column, or one for each breast. Raises `TableError` if the
    choice is ambiguous, or if a header refers to a prior exam or another modality.
    """
    reader = OUTCOME_READERS[outcome]
    candidates = [column for column in columns if reader.matches_header(column.header)]
    if len(candidates) > 1 and reader.is_other_scale:
        same_scale_columns = [column for column in candidates if not reader.is_other_scale(column)]
        candidates = same_scale_columns or candidates

    lateralities = [_parse_header_laterality(column) for column in candidates]
    if len(candidates) > 1 and sorted(lateralities) != ["L", "R"]:
        raise build_ambiguity_error(outcome, reader.description, candidates)
    if any(_refers_to_other_exam(column) for column in candidates):
        raise TableError(
            f"{format_headers(candidates)} appears to refer to a prior exam or another modality. "
            f"Specify the mammogram's assessment column with --column {outcome}=HEADER."
        )
    return {
        get_outcome_field(outcome, laterality): column
        for laterality, column in zip(lateralities, candidates, strict=True)
    }


def validate_outcome_headers(
    outcome: str, column_by_field: Mapping[str, Column], options: TableOptions
) -> None:
    """Raise `TableError` if a header of `outcome` is a value, as in a table without a header.

    A header that `options.columns` names by its text is accepted.
    """
    for field in list_outcome_fields(outcome):
        if field not in column_by_field:
            continue
        header = column_by_field[field].header
        is_named_by_text = field in options.columns and not options.columns[field].isdecimal()
        if OUTCOME_READERS[outcome].is_value(header) and not is_named_by_text:
            raise TableError(
                f"The header {header!r} is a label value. Add a header line above the rows or, "
                f"if the header is correct, specify it with --column {outcome}=HEADER."
            )


def _parse_header_laterality(column: Column) -> str:
    """Return `L` or `R` if the header of `column` names exactly one side, otherwise ``""``."""
    *leading_words, last_word = column.normalised_header.split()
    header_words = set(leading_words) - _AMBIGUOUS_RIGHT_WORDS
    header_words.add(last_word)
    is_left = not header_words.isdisjoint(words.LEFT)
    is_right = not header_words.isdisjoint(words.RIGHT)
    if is_left == is_right:
        return ""
    return "L" if is_left else "R"


def _refers_to_other_exam(column: Column) -> bool:
    header = column.normalised_header
    return bool(words.PRIOR_EXAM.search(header) or words.OTHER_MODALITY.search(header))
