"""Collect the candidate rows of each image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from preprocessing.labels.cells import LATERALITIES
from preprocessing.labels.dates import is_complete_date
from preprocessing.labels.exam_index import ExamIndex, PatientRows, RowGroup
from preprocessing.labels.paths import get_directory, get_file_stem, normalise_path
from preprocessing.labels.records import ExamIds, ExamKey, ImageKey, Row

_LATERALITY_IN_NAME = re.compile(r"(?<![a-z0-9])(l|r|left|right)(?:cc|mlo)?(?![a-z0-9])")
_VIEW_IN_NAME = re.compile(r"(?<![a-z0-9])[lr]?(cc|mlo)(?![a-z0-9])")


@dataclass(slots=True)
class ImageMatch:
    """An image, its candidate rows, and its attributes as completed from those rows."""

    image: ImageKey
    direct_rows: Sequence[Row]  # The rows that name the image.
    patient: str  # The patient id from the table.
    exam_ids: ExamIds
    laterality: str
    view_position: str
    has_contradiction: bool  # `direct_rows` contradict the file or each other.
    patient_rows: Sequence[PatientRows] = ()
    certain_matches: list[RowGroup] = field(default_factory=list)
    # These rows may belong to another exam.
    ambiguous_matches: list[RowGroup] = field(default_factory=list)


def build_image_match(
    image: ImageKey, direct_rows: Sequence[Row], placeholders: frozenset[ExamKey]
) -> ImageMatch:
    """Build the match for `image`, taking its missing attributes from `direct_rows`."""
    direct_rows = _drop_contralateral_rows(direct_rows, image.laterality)
    patient = ""
    study_uid, accession, date = image.study_uid, image.accession, image.study_date
    laterality, view_position = image.laterality, image.view_position
    for row in direct_rows:
        patient = patient or row.patient
        study_uid = study_uid or row.study_uid
        accession = accession or row.exam
        date = date or row.date
        view_position = view_position or row.view_position
        if not laterality and row.laterality in LATERALITIES:
            laterality = row.laterality
    return ImageMatch(
        image=image,
        direct_rows=direct_rows,
        patient=patient,
        exam_ids=ExamIds(study_uid, accession, date),
        laterality=laterality,
        view_position=view_position,
        has_contradiction=_has_contradiction(direct_rows, image, laterality, placeholders),
    )


def attach_exam_rows(matches: Sequence[ImageMatch], exam_index: ExamIndex) -> None:
    """Add to each of `matches` the rows of `exam_index` that describe its exam."""
    # Every image is registered first, because a lookup depends on the patient's exam count.
    for match in matches:
        match.patient_rows = exam_index.find_patient_rows(
            match.image, match.exam_ids, match.patient
        )
        for patient_rows in match.patient_rows:
            view = match.laterality, match.view_position
            patient_rows.add_image(match.exam_ids, match.image.path, view)
    for match in matches:
        for patient_rows in match.patient_rows:
            _attach_patient_rows(match, patient_rows)


def _attach_patient_rows(match: ImageMatch, patient_rows: PatientRows) -> None:
    if not match.patient:
        match.patient = patient_rows.patient
    if not match.laterality:
        match.laterality = _search_file_name(_LATERALITY_IN_NAME, match.image.path)[:1]
    if not match.view_position:
        match.view_position = _search_file_name(_VIEW_IN_NAME, match.image.path)
    certain_matches, ambiguous_matches = patient_rows.find_groups(match.exam_ids)
    match.certain_matches += certain_matches
    match.ambiguous_matches += ambiguous_matches
    for group in certain_matches:
        group.record_image_laterality(match.laterality)


def _drop_contralateral_rows(rows: Sequence[Row], laterality: str) -> Sequence[Row]:
    """Filter `rows` by `laterality` if they come from one line with a column for each breast.

    A row is also kept if none of its outcomes has such columns.
    """
    if len(rows) < 2 or not laterality:
        return rows
    if len({(row.sheet, row.line) for row in rows}) > 1:
        return rows
    per_breast_outcomes: set[str] = set()
    for row in rows:
        if row.laterality in LATERALITIES:
            per_breast_outcomes.update(row.raw_values)
    return [
        row
        for row in rows
        if row.laterality == laterality or per_breast_outcomes.isdisjoint(row.raw_values)
    ]


def _has_contradiction(
    rows: Sequence[Row], image: ImageKey, laterality: str, placeholders: frozenset[ExamKey]
) -> bool:
    """Return whether `rows` contradict `image`, `laterality` or each other."""
    for row in rows:
        if row.laterality in LATERALITIES and row.laterality != laterality:
            return True
        if _refers_to_other_exam(row, image, placeholders):
            return True
    if len(rows) < 2:
        return False
    distinct_values_by_attribute = [
        {row.patient.casefold() for row in rows},
        {row.study_uid for row in rows},
        {row.exam for row in rows},
        {row.date for row in rows},
        {row.view_position for row in rows},
    ]
    if any(len(values - {""}) > 1 for values in distinct_values_by_attribute):
        return True
    return not _has_consistent_directories(rows)


def _refers_to_other_exam(row: Row, image: ImageKey, placeholders: frozenset[ExamKey]) -> bool:
    """Return whether `row` has a shortened path, and a study UID or date unlike that of `image`.

    A file name such as `IM1` may occur in every exam's directory.
    """
    if normalise_path(row.image).count("/") >= image.path.count("/"):
        return False
    row_ids = row.exam_ids.drop_placeholders(placeholders)
    image_ids = image.exam_ids.drop_placeholders(placeholders)
    if row_ids.study_uid and image_ids.study_uid:
        return row_ids.study_uid != image_ids.study_uid
    return is_complete_date(row_ids.date) and image_ids.date not in ("", row_ids.date)


def _has_consistent_directories(rows: Sequence[Row]) -> bool:
    """Return whether the directory of each of `rows` is a suffix of the longest one.

    `2019/a.png` and `2021/a.png` both match the file `a.png`, but are inconsistent.
    """
    directories = {"/" + get_directory(normalise_path(row.image)) for row in rows} - {"/"}
    longest_directory = max(directories, key=len, default="")
    return all(longest_directory.endswith(directory) for directory in directories)


def _search_file_name(pattern: re.Pattern[str], path: str) -> str:
    """Return the only distinct match of `pattern` in the stem of `path`, in upper case, if any."""
    tokens: set[str] = set(pattern.findall(get_file_stem(path).lower()))
    return tokens.pop().upper() if len(tokens) == 1 else ""
