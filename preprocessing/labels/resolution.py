"""Resolve one outcome's value for an image from its candidate rows."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from preprocessing.labels.cells import LATERALITIES, STANDARD_VIEWS
from preprocessing.labels.exam_index import RowGroup
from preprocessing.labels.image_matches import ImageMatch
from preprocessing.labels.outcomes import OUTCOME_READERS
from preprocessing.labels.records import Row
from preprocessing.reasons import Reason

_AMBIGUOUS_EXAM_MESSAGE = (
    "may be about another of the patient's exams; add the accession number, study UID or date"
)
_AMBIGUOUS_IMAGE_MESSAGE = (
    "is for one side or view, and the image's is unknown; name the image in the row"
)


class Resolution(NamedTuple):
    value: int | None
    raw_value: str
    reason: Reason | None


_CONFLICT = Resolution(value=None, raw_value="", reason=Reason.LABEL_CONFLICT)
_UNLABELLED = Resolution(value=None, raw_value="", reason=Reason.UNLABELLED)


class OutcomeResolver:
    """Resolves `outcome` for each image, and records why row groups were rejected."""

    def __init__(self, outcome: str) -> None:
        self.outcome = outcome
        self._reader = OUTCOME_READERS[outcome]
        self._accepted_groups: set[RowGroup] = set()
        self._rejection_by_group: dict[RowGroup, str] = {}
        self._missing_laterality_message = "gives no side"
        if self._reader.bilateral_values:
            bilateral_values = " or ".join(map(str, self._reader.bilateral_values))
            self._missing_laterality_message += (
                f", and only {self._reader.display_name} {bilateral_values} "
                "can stand for both breasts"
            )

    def resolve_value(
        self, match: ImageMatch, groups: Sequence[RowGroup], rows: Sequence[Row]
    ) -> Resolution:
        """Return the outcome value for the image of `match`, or the reason code if unresolved.

        `groups` are the certain matches that apply to the image's laterality and view position.
        `rows` are `match.direct_rows` and the representative row of each of `groups`.
        """
        if match.patient_rows and not self._validate_groups(match, groups):
            return _CONFLICT
        value = self._merge_rows(rows)
        if value is None:
            return _UNLABELLED
        # The value of an invalid row might override the values of the valid rows.
        if any(row.has_error(self.outcome) for row in rows):
            return _CONFLICT
        source_row = next(row for row in rows if row.values.get(self.outcome) == value)
        raw_value = source_row.raw_values.get(self.outcome, "")
        return Resolution(value, raw_value, self._reader.reason_by_value.get(value))

    def collect_row_explanations(self) -> dict[int, str]:
        """Return the rejection message of each grouped row with a value, keyed by `id(row)`.

        The message is empty if the row was accepted for at least one image.
        """
        explanation_by_group = self._rejection_by_group.copy()
        for group in self._accepted_groups:
            # Reinserted last, because a row is in several groups and acceptance takes precedence.
            explanation_by_group.pop(group, None)
            explanation_by_group[group] = ""
        explanations = {}
        for group, explanation in explanation_by_group.items():
            if self.outcome in group.representative_row.values:
                for row in group.rows:
                    explanations[id(row)] = explanation
        return explanations

    def _validate_groups(self, match: ImageMatch, groups: Sequence[RowGroup]) -> bool:
        """Accept or reject each row group of `match`. Return True if no group was rejected."""
        is_valid = True
        for group in match.ambiguous_matches:
            if self._can_affect_image(group.representative_row, match):
                self._rejection_by_group[group] = _AMBIGUOUS_EXAM_MESSAGE
                is_valid = False

        remaining_groups = []
        for group in groups:
            if self._is_missing_laterality(group):
                self._rejection_by_group[group] = self._missing_laterality_message
                is_valid = False
            else:
                remaining_groups.append(group)

        if self._depends_on_unknown_attribute(match, groups):
            for group in remaining_groups:
                self._rejection_by_group[group] = _AMBIGUOUS_IMAGE_MESSAGE
            return False
        self._accepted_groups.update(remaining_groups)
        return is_valid

    def _can_affect_image(self, row: Row, match: ImageMatch) -> bool:
        if not is_row_applicable(row, match.laterality, match.view_position):
            return False
        return self.outcome in row.values or row.has_error(self.outcome)

    def _is_missing_laterality(self, group: RowGroup) -> bool:
        """Return whether `group` has a value for one breast but no laterality."""
        row = group.representative_row
        if row.laterality or self.outcome not in row.values:
            return False
        if row.values[self.outcome] in self._reader.bilateral_values:
            return False
        return not group.is_unilateral_exam

    def _depends_on_unknown_attribute(self, match: ImageMatch, groups: Sequence[RowGroup]) -> bool:
        """Return whether the value of `groups` requires a laterality or view that `match` lacks."""
        if match.laterality and match.view_position:
            return False
        exam_rows = [group.representative_row for group in groups]
        lateralities = [match.laterality] if match.laterality else LATERALITIES
        if match.view_position:
            view_positions = {match.view_position}
        else:
            view_positions = {row.view_position for row in exam_rows if row.view_position}
            view_positions.update(STANDARD_VIEWS)

        possible_values = set()
        for laterality, view_position in product(lateralities, view_positions):
            rows = [row for row in exam_rows if is_row_applicable(row, laterality, view_position)]
            possible_values.add(self._merge_rows([*match.direct_rows, *rows]))
        return len(possible_values) > 1

    def _merge_rows(self, rows: Iterable[Row]) -> int | None:
        """Return the merged value of the valid `rows`, or None if no valid row has a value."""
        values = []
        for row in rows:
            value = row.get_valid_value(self.outcome)
            if value is not None:
                values.append(value)
        return self._reader.merge_values(values) if values else None


def is_row_applicable(row: Row, laterality: str, view_position: str) -> bool:
    """Return whether `row` is compatible with `laterality` and `view_position` (may be empty)."""
    if laterality and row.laterality not in ("", "B", laterality):
        return False
    return not view_position or row.view_position in ("", view_position)
