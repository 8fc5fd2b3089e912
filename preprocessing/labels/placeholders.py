"""Find the study UIDs, accession numbers and dates that an anonymiser has overwritten."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from preprocessing.labels.cells import is_placeholder
from preprocessing.labels.dates import is_complete_date
from preprocessing.labels.records import ExamIds, ExamKey, ImageKey, Row

_MAX_EXAM_DURATION_DAYS = 30
_PLAUSIBLE_YEARS = range(1950, 2100)
_VISIT_NUMBER = re.compile(r"(?:(?:[a-z]|visite?|exam|round)[ _-]?)?\d{1,2}", re.IGNORECASE)


class _Exam(NamedTuple):
    patient: str
    ids: ExamIds


type _ExamsByValue = dict[str, list[_Exam]]


def find_placeholders(rows: Sequence[Row], images: Sequence[ImageKey]) -> frozenset[ExamKey]:
    """Return the exam identifiers in `rows` and `images` that identify no exam."""
    # The two sources stay separate, because a table may have its own patient ids and dates.
    row_exams = {_Exam(row.patient.casefold(), row.exam_ids) for row in rows}
    image_exams = {_Exam(image.patient_id.casefold(), image.exam_ids) for image in images}
    placeholders = set()
    for name in ExamIds._fields:
        sources = _group_exams(row_exams, name), _group_exams(image_exams, name)
        find_values = _find_placeholder_dates if name == "date" else _find_placeholder_ids
        placeholders |= {(name, value) for value in find_values(*sources)}
    return frozenset(placeholders)


def find_shared_accessions(images: Sequence[ImageKey]) -> frozenset[ExamKey]:
    """Return the accession numbers in `images` that identify no patient, such as visit codes."""
    exams = {_Exam(image.patient_id.casefold(), image.exam_ids) for image in images}
    return frozenset(
        ("accession", value)
        for value, value_exams in _group_exams(exams, "accession").items()
        if is_placeholder(value) or _spans_exams_of_several_patients(value_exams)
    )


def _group_exams(exams: Iterable[_Exam], id_name: str) -> _ExamsByValue:
    exams_by_value = defaultdict(list)
    for exam in exams:
        if value := getattr(exam.ids, id_name):
            exams_by_value[value].append(exam)
    return exams_by_value


def _find_placeholder_ids(first: _ExamsByValue, second: _ExamsByValue) -> Iterator[str]:
    visit_codes = _find_visit_codes(first, second)
    for source, other_source in ((first, second), (second, first)):
        for value, exams in source.items():
            # If the other source has `value` among others, `source` is a subset, such as one visit.
            is_only_value = len(source) == 1 and not (
                value in other_source and len(other_source) > 1
            )
            is_generic = is_placeholder(value) or _spans_exams_of_several_patients(exams)
            if (
                (is_generic and value not in visit_codes)
                or (is_only_value and _has_several_patients(exams))
                or _spans_distant_dates(exams)
            ):
                yield value


def _find_visit_codes(first: _ExamsByValue, second: _ExamsByValue) -> set[str]:
    """Return the values that may repeat between patients, and distinguish one patient's exams.

    A visit code is a visit number, or a shared value of a patient who has another shared value.
    """
    values = {value for value in first.keys() | second.keys() if not is_placeholder(value)}
    codes = set(filter(_VISIT_NUMBER.fullmatch, values))
    for source in (first, second):
        shared_values = {value for value in values if _has_several_patients(source.get(value, []))}
        codes |= _find_co_occurring_values(source, shared_values)
    # Zero is also a common placeholder, so it is a visit code only if there are no other ids.
    if codes == values:
        for source in (first, second):
            codes |= _find_co_occurring_values(source, source.keys() & {*values, "0", "00"})
    # If the sources have no code in common, the next identifier must match their exams.
    if first and second and codes.isdisjoint(first.keys() & second.keys()):
        return set()
    return codes


def _find_co_occurring_values(source: _ExamsByValue, values: set[str]) -> set[str]:
    """Return each of `values` that a patient in `source` has together with another of `values`."""
    values_by_patient = defaultdict(set)
    for value in values:
        for exam in source[value]:
            if exam.patient:
                values_by_patient[exam.patient].add(value)
    return {value for group in values_by_patient.values() if len(group) > 1 for value in group}


def _find_placeholder_dates(first: _ExamsByValue, second: _ExamsByValue) -> Iterator[str]:
    values = first.keys() | second.keys()
    for value in values:
        is_constant = len(values) == 1 and any(
            _has_several_patients(source.get(value, [])) for source in (first, second)
        )
        is_implausible = is_complete_date(value) and int(value[:4]) not in _PLAUSIBLE_YEARS
        if is_placeholder(value) or is_implausible or (is_constant and is_complete_date(value)):
            yield value


def _has_several_patients(exams: Iterable[_Exam]) -> bool:
    return len({exam.patient for exam in exams} - {""}) > 1


def _spans_exams_of_several_patients(exams: Sequence[_Exam]) -> bool:
    """Return whether `exams` have several patients and differ in an exam identifier.

    Several patient ids are not sufficient, because some archives give each image its own.
    """
    if len(exams) < 2 or not _has_several_patients(exams):
        return False
    values_by_name = zip(*(exam.ids for exam in exams), strict=True)
    return any(len(set(values) - {""}) > 1 for values in values_by_name)


def _spans_distant_dates(exams: Sequence[_Exam]) -> bool:
    """Return whether one patient's dates in `exams` are too far apart for one exam."""
    if len(exams) < 2:
        return False
    days_by_patient = defaultdict(list)
    for exam in exams:
        if day := _parse_day_number(exam.ids.date):
            days_by_patient[exam.patient].append(day)
    return any(max(days) - min(days) > _MAX_EXAM_DURATION_DAYS for days in days_by_patient.values())


def _parse_day_number(text: str) -> int | None:
    try:
        return date.fromisoformat(text).toordinal()
    except ValueError:
        return None
