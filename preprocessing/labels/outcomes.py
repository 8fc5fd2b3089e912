"""The outcomes that a label table can contain. To add one, add an entry to `OUTCOME_READERS`."""

from preprocessing.labels import birads
from preprocessing.labels.outcome_reader import OutcomeReader

OUTCOME_READERS: dict[str, OutcomeReader] = {
    birads.OUTCOME_NAME: birads.READER,
}

# The first entry. `--value THEIRS=OURS` without a field prefix applies to this outcome.
DEFAULT_OUTCOME = next(iter(OUTCOME_READERS))

# An outcome has one column, or one for each breast. Keyed by laterality.
FIELD_SUFFIXES = {"": "", "L": "_left", "R": "_right"}


def get_outcome_field(outcome: str, laterality: str) -> str:
    """Return the `--column` field of `outcome` for `laterality` (`L`, `R` or empty)."""
    return outcome + FIELD_SUFFIXES[laterality]


def list_outcome_fields(outcome: str) -> list[str]:
    return [get_outcome_field(outcome, laterality) for laterality in FIELD_SUFFIXES]


def format_value_option(field: str) -> str:
    """Return the syntax of the `--value` option that maps the codes of `field`."""
    prefix = "" if field == DEFAULT_OUTCOME else f"{field}:"
    return f"--value {prefix}THEIRS=OURS"
