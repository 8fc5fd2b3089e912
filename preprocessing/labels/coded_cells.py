"""Parse the cells of coded fields, after applying a hospital's `--value` mappings."""

from collections.abc import Mapping
from functools import cache

from preprocessing.labels import cells
from preprocessing.labels.cells import ParsedView, is_blank, normalise_cell
from preprocessing.labels.errors import TableError
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS

_METADATA_PARSERS = {
    "side": cells.parse_laterality,
    "view": cells.parse_view,
    "implant": cells.parse_implant,
}


class CodedCellParser:
    """Parses laterality, view, implant and outcome cells. An invalid cell raises `ValueError`."""

    def __init__(self, value_mappings: Mapping[str, str]) -> None:
        """Raise `TableError` if `value_mappings` (`TableOptions.values`) has an invalid target."""
        self._mappings_by_field = _group_mappings_by_field(value_mappings)
        # A table has many rows but few distinct cells.
        self.parse_laterality = cache(self._parse_laterality)
        self.parse_view = cache(self._parse_view)
        self.parse_implant = cache(self._parse_implant)
        self.parse_outcome = cache(self._parse_outcome)

    def find_ambiguous_cells(self, outcome: str, column_cells: set[str]) -> set[str]:
        """Return the unmapped `column_cells` that may be on another scale than `outcome`."""
        find_texts = OUTCOME_READERS[outcome].find_ambiguous_cells
        if find_texts is None:
            return set()
        text_by_cell = {cell: normalise_cell(cell) for cell in column_cells}
        texts = find_texts(set(text_by_cell.values())) - self._mappings_by_field[outcome].keys()
        return {cell for cell, text in text_by_cell.items() if text in texts}

    def _parse_laterality(self, cell: str) -> str:
        return cells.parse_laterality(self._map_cell("side", cell))

    def _parse_view(self, cell: str) -> ParsedView:
        return cells.parse_view(self._map_cell("view", cell))

    def _parse_implant(self, cell: str) -> bool | None:
        return cells.parse_implant(self._map_cell("implant", cell))

    def _parse_outcome(self, outcome: str, cell: str) -> int | None:
        """Return the class code of `outcome` in `cell`, or None if `cell` is blank."""
        mapping = self._mappings_by_field[outcome]
        text = normalise_cell(cell)
        if text in mapping:
            # A mapping applies once: the findings of its target are not mapped again.
            return _parse_findings(outcome, mapping[text], mapping={})
        return _parse_findings(outcome, text, mapping)

    def _map_cell(self, field: str, cell: str) -> str:
        text = normalise_cell(cell)
        text = self._mappings_by_field[field].get(text, text)
        return "" if is_blank(text) else text


def _parse_findings(outcome: str, text: str, mapping: Mapping[str, str]) -> int | None:
    """Apply `mapping` to each finding in `text`, and return their merged class code."""
    if is_blank(text):
        return None
    reader = OUTCOME_READERS[outcome]
    findings = [mapping.get(part, part) for part in reader.split_findings(text) if part]
    parsed_values = [reader.parse_cell(finding) for finding in findings]
    valid_values = [value for value in parsed_values if value is not None]
    if not findings or len(valid_values) < len(findings):
        raise ValueError(f"{text!r} is not a {outcome} value; expected {reader.accepted_values}.")
    return reader.merge_values(valid_values)


def _group_mappings_by_field(value_mappings: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return `value_mappings` normalised, as a local-to-standard mapping per coded field."""
    mappings_by_field: dict[str, dict[str, str]] = {
        field: {} for field in [*OUTCOME_READERS, *_METADATA_PARSERS]
    }
    for key, standard_code in value_mappings.items():
        field, colon, local_code = key.partition(":")
        if not colon or field not in mappings_by_field:
            field, local_code = DEFAULT_OUTCOME, key
        if not _is_standard_code(field, standard_code):
            reader = OUTCOME_READERS.get(field, OUTCOME_READERS[DEFAULT_OUTCOME])
            raise TableError(
                f"--value {key}={standard_code}: {standard_code!r} is not a valid {field} value. "
                f"Map to {reader.display_name} {reader.accepted_values}, "
                "or as in side:1=L, view:OBL=MLO and implant:tak=yes."
            )
        mappings_by_field[field][normalise_cell(local_code)] = normalise_cell(standard_code)
    return mappings_by_field


def _is_standard_code(field: str, code: str) -> bool:
    """Return whether `code` is blank, or a value of `field` that needs no mapping."""
    text = normalise_cell(code)
    if is_blank(text):
        return True
    try:
        if field in _METADATA_PARSERS:
            _METADATA_PARSERS[field](text)
        else:
            _parse_findings(field, text, mapping={})
    except ValueError:
        return False
    return True
