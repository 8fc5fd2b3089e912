"""Match a table's rows to images, and build one `Label` for each image."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from preprocessing.labels.cells import STANDARD_VIEWS
from preprocessing.labels.dates import is_complete_date
from preprocessing.labels.exam_index import ExamIndex
from preprocessing.labels.file_index import group_rows_by_image
from preprocessing.labels.image_matches import ImageMatch, attach_exam_rows, build_image_match
from preprocessing.labels.options import DEFAULT_OPTIONS, TableOptions
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS
from preprocessing.labels.patients import find_patient_id_problem, resolve_patient_ids
from preprocessing.labels.placeholders import find_placeholders, find_shared_accessions
from preprocessing.labels.records import (
    ExamKey,
    ImageKey,
    Label,
    MatchResult,
    Row,
    Table,
    UnmatchedRow,
)
from preprocessing.labels.resolution import OutcomeResolver, is_row_applicable
from preprocessing.reasons import Reason

_CONTRADICTION_MESSAGE = (
    "disagrees with the image, or another row for it, on the patient, exam, side or view; "
    "if the files' dates or UIDs were changed, ignore the table's with --column FIELD="
)
_VIEW_NOT_FOUND_MESSAGE = (
    "no image of this patient has the row's exam, side and view; "
    "if the table numbers exams differently from the files, ignore that with --column exam="
)
_PATIENT_NOT_FOUND_MESSAGE = (
    "no image has the row's patient or exam id; check for lost leading zeros, or set --patient-from"
)


class _Exam(NamedTuple):
    key: str
    has_id: bool


def match_labels(
    table: Table | None, images: Sequence[ImageKey], options: TableOptions = DEFAULT_OPTIONS
) -> MatchResult:
    """Label each of `images` from `table`, in time linear in the row and image counts.

    A row that cannot be matched is reported in the result and raises no exception.
    """
    rows = table.rows if table else []
    rows_by_image, unresolved_rows = group_rows_by_image([row for row in rows if row.image], images)
    placeholders = find_placeholders(rows, images)
    matches = [
        build_image_match(image, rows_by_image.get(index, ()), placeholders)
        for index, image in enumerate(images)
    ]
    exam_rows = [row for row in rows if not row.image]
    shared_keys = find_shared_accessions(images if exam_rows else [])
    exam_index = ExamIndex(exam_rows, options, placeholders, shared_keys)
    attach_exam_rows(matches, exam_index)

    patient_ids = resolve_patient_ids(images, [match.patient for match in matches], options)
    exams = _resolve_exams(matches, patient_ids, placeholders)
    resolvers = [OutcomeResolver(outcome) for outcome in OUTCOME_READERS]
    labels = [
        _build_label(match, patient_id, exam, resolvers)
        for match, patient_id, exam in zip(matches, patient_ids, exams, strict=True)
    ]

    explanations = _collect_explanations(matches, resolvers, unresolved_rows)
    unmatched_rows = _list_unmatched_rows(rows, explanations, matches, exam_index)
    if table:
        unmatched_rows += table.skipped_rows
    unmatched_rows.sort(key=lambda row: row.line)
    return MatchResult(labels, unmatched_rows, find_patient_id_problem(labels))


def _resolve_exams(
    matches: Sequence[ImageMatch], patient_ids: Sequence[str], placeholders: frozenset[ExamKey]
) -> list[_Exam]:
    """Return the exam of each of `matches`.

    An exam's pseudonym is derived from its key. So a placeholder remains the key unless it would
    merge exams of one patient that another identifier distinguishes.
    """
    identified_ids = [match.exam_ids.drop_placeholders(placeholders) for match in matches]
    keys_by_raw_key = defaultdict(set)
    for match, patient_id, ids in zip(matches, patient_ids, identified_ids, strict=True):
        keys_by_raw_key[patient_id, match.exam_ids.get_most_reliable()].add(ids.get_most_reliable())
    exams = []
    for match, patient_id, ids in zip(matches, patient_ids, identified_ids, strict=True):
        key = match.exam_ids.get_most_reliable()
        if len(keys_by_raw_key[patient_id, key]) > 1:
            key = ids.get_most_reliable()
        exams.append(_Exam(key, bool(ids.study_uid or ids.accession) or is_complete_date(ids.date)))
    return exams


def _build_label(
    match: ImageMatch, patient_id: str, exam: _Exam, resolvers: Sequence[OutcomeResolver]
) -> Label:
    groups = [
        group
        for group in match.certain_matches
        if is_row_applicable(group.representative_row, match.laterality, match.view_position)
    ]
    rows = list(match.direct_rows) + [group.representative_row for group in groups]

    values = {}
    raw_values = {}
    outcome_reasons = {}
    for resolver in resolvers:
        # Also called after a contradiction, because it records which groups are accepted.
        resolution = resolver.resolve_value(match, groups, rows)
        if match.has_contradiction:
            continue
        if resolution.value is not None:
            values[resolver.outcome] = resolution.value
            raw_values[resolver.outcome] = resolution.raw_value
        if resolution.reason:
            outcome_reasons[resolver.outcome] = (resolution.reason,)

    return Label(
        patient=patient_id,
        exam=exam.key,
        has_exam_id=exam.has_id,
        laterality=match.laterality,
        view_position=match.view_position,
        values=values,
        raw_values=raw_values,
        image_reasons=_find_image_reasons(match, rows),
        outcome_reasons=outcome_reasons,
        table_patients=(match.patient, *(row.patient for row in match.direct_rows)),
    )


def _find_image_reasons(match: ImageMatch, rows: Sequence[Row]) -> tuple[Reason, ...]:
    """Return the reason codes from `match` and `rows` that apply to every outcome."""
    reasons = []
    is_view_from_table = match.view_position and not match.image.view_position
    if is_view_from_table and match.view_position not in STANDARD_VIEWS:
        reasons.append(Reason.SPECIAL_VIEW)
    if any(row.implant for row in rows):
        reasons.append(Reason.IMPLANT)
    if match.has_contradiction:
        reasons.append(Reason.LABEL_CONFLICT)
    return tuple(reasons)


def _collect_explanations(
    matches: Sequence[ImageMatch],
    resolvers: Sequence[OutcomeResolver],
    unresolved_rows: Iterable[tuple[Row, str]],
) -> dict[int, str]:
    """Return the rejection message of each row in `matches` and `unresolved_rows`.

    The result is keyed by `id(row)`. An accepted row's entry is empty.
    """
    explanations = {id(row): explanation for row, explanation in unresolved_rows}
    for match in matches:
        for row in match.direct_rows:
            explanations[id(row)] = _CONTRADICTION_MESSAGE if match.has_contradiction else ""
    for resolver in resolvers:
        for row_id, explanation in resolver.collect_row_explanations().items():
            # A rejection for any one outcome is reported.
            if not explanations.get(row_id):
                explanations[row_id] = explanation
    return explanations


def _list_unmatched_rows(
    rows: Iterable[Row],
    explanations: Mapping[int, str],
    matches: Sequence[ImageMatch],
    exam_index: ExamIndex,
) -> list[UnmatchedRow]:
    patients_with_images = {
        patient_rows for match in matches for patient_rows in match.patient_rows
    }
    unmatched_rows = []
    for row in rows:
        if row.has_any_error:
            explanation = row.format_errors()
        elif not row.values:
            explanation = _format_missing_value_message(row)
        elif row.image or id(row) in explanations:
            explanation = explanations.get(id(row), "")
        elif exam_index.get_patient_rows(row) in patients_with_images:
            explanation = _VIEW_NOT_FOUND_MESSAGE
        else:
            explanation = _PATIENT_NOT_FOUND_MESSAGE
        if explanation:
            unmatched_rows.append(UnmatchedRow.from_sheet(row.sheet, row.line, explanation))
    return unmatched_rows


def _format_missing_value_message(row: Row) -> str:
    outcomes = list(row.raw_values) or [DEFAULT_OUTCOME]
    return "has no " + " or ".join(OUTCOME_READERS[outcome].display_name for outcome in outcomes)
