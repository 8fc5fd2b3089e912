"""Index the rows that name no image by patient and exam."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from preprocessing.labels.dates import is_complete_date
from preprocessing.labels.options import TableOptions
from preprocessing.labels.paths import get_file_stem, list_name_prefixes
from preprocessing.labels.patients import extract_patient_id
from preprocessing.labels.records import ExamIds, ExamKey, ImageKey, Row


@dataclass(eq=False)
class RowGroup:
    """The rows of one exam with equal laterality, view position, values and validity.

    Grouping keeps matching linear even if every row has the same patient id.
    """

    rows: list[Row]
    # The lateralities of the exam's first two images, and any new laterality after those.
    _image_lateralities: list[str] = field(default_factory=list)

    @property
    def representative_row(self) -> Row:
        return self.rows[0]

    @property
    def is_unilateral_exam(self) -> bool:
        """Whether the exam has one image, or only images of the same known laterality."""
        lateralities = self._image_lateralities
        return len(lateralities) == 1 or set(lateralities) in ({"L"}, {"R"})

    def record_image_laterality(self, laterality: str) -> None:
        if len(self._image_lateralities) < 2 or laterality not in self._image_lateralities:
            self._image_lateralities.append(laterality)


class PatientRows:
    """One patient's rows, and the exam identifiers of that patient's images.

    A placeholder matches no exam, but it counts as an exam beside another identifier.
    """

    def __init__(self, patient: str, placeholders: frozenset[ExamKey]) -> None:
        self.patient = patient
        self._placeholders = placeholders
        # Names of the identifiers that a row has -> exam key -> row content -> group.
        # The exam key None selects the rows of every exam.
        self._groups: dict[frozenset[str], dict[ExamKey | None, dict[object, RowGroup]]] = {}
        self._row_exam_keys: set[ExamKey] = set()
        self._image_exam_keys: set[ExamKey] = set()
        self._visits: set[tuple[str, ...]] = set()
        self._directory_by_file_name: dict[str, str] = {}  # For images without an exam id.
        self._anonymised_views: set[tuple[str, str]] = set()  # Of images with only placeholders.
        self._has_repeated_images = False

    def add_row(self, row: Row) -> None:
        self._row_exam_keys.update(row.exam_ids.list_keys())
        if any(row.visit_cells):
            self._visits.add(row.visit_cells)

        # A partial date cannot select an exam.
        lookup_keys = dict(self._list_lookup_keys(row.exam_ids))
        if not is_complete_date(row.date):
            lookup_keys.pop("date", None)
        content = (
            row.laterality,
            row.view_position,
            row.implant,
            tuple(row.values.items()),
            bool(row.error),
            tuple(row.value_errors),
        )
        groups_by_key = self._groups.setdefault(frozenset(lookup_keys), {})
        for key in [None, *lookup_keys.items()]:
            groups = groups_by_key.setdefault(key, {})
            if content in groups:
                groups[content].rows.append(row)
            else:
                groups[content] = RowGroup([row])

    def add_image(self, exam_ids: ExamIds, path: str, view: tuple[str, str]) -> None:
        """Register the image at `path`, whose `view` is its laterality and view position."""
        self._image_exam_keys.update(exam_ids.list_keys())
        if self._list_lookup_keys(exam_ids):
            return
        if any(exam_ids) and all(view):
            self._has_repeated_images |= view in self._anonymised_views
            self._anonymised_views.add(view)
        # 2019/p_LCC.png and 2021/p_LCC.png belong to two exams.
        directory, _, name = path.rpartition("/")
        first_directory = self._directory_by_file_name.setdefault(name, directory)
        if directory != first_directory:
            self._has_repeated_images = True

    def find_groups(self, exam_ids: ExamIds) -> tuple[list[RowGroup], list[RowGroup]]:
        """Return the groups that match the exam `exam_ids`, and the ambiguous groups."""
        certain_matches: list[RowGroup] = []
        ambiguous_matches: list[RowGroup] = []
        image_keys = self._list_lookup_keys(exam_ids)
        for id_names, groups_by_key in self._groups.items():
            # Compare the most reliable identifier that both the rows and the image have.
            shared_keys = [(name, value) for name, value in image_keys if name in id_names]
            if shared_keys:
                certain_matches.extend(groups_by_key.get(shared_keys[0], {}).values())
            elif self._has_single_exam():
                certain_matches.extend(groups_by_key[None].values())
            else:
                ambiguous_matches.extend(groups_by_key[None].values())
        return certain_matches, ambiguous_matches

    def _list_lookup_keys(self, exam_ids: ExamIds) -> list[ExamKey]:
        return [key for key in exam_ids.list_keys() if key not in self._placeholders]

    def _has_single_exam(self) -> bool:
        if self._has_repeated_images or len(self._visits) > 1:
            return False
        if _has_multiple_exams(self._row_exam_keys) or _has_multiple_exams(self._image_exam_keys):
            return False
        image_date = dict(self._image_exam_keys - self._placeholders).get("date")
        if image_date is None:
            return True
        # A year or a month cannot select an exam, but it can exclude one.
        row_date = dict(self._row_exam_keys - self._placeholders).get("date", "")
        return image_date.startswith(re.sub(r"[-/. ]", "", row_date))


class ExamIndex:
    """Looks up `PatientRows` by patient id, study UID or accession number."""

    def __init__(
        self,
        rows: Iterable[Row],
        options: TableOptions,
        placeholders: frozenset[ExamKey],
        shared_keys: frozenset[ExamKey],
    ) -> None:
        """`shared_keys` may select one of a patient's exams, but never select the patient."""
        self._options = options
        self._placeholders = placeholders
        self._by_patient: dict[str, PatientRows] = {}
        self._by_exam: dict[ExamKey, set[PatientRows]] = defaultdict(set)
        for row in rows:
            patient_key = self._build_patient_key(row)
            if patient_key not in self._by_patient:
                self._by_patient[patient_key] = PatientRows(row.patient, placeholders)
            patient_rows = self._by_patient[patient_key]
            patient_rows.add_row(row)
            for exam_key in ExamIds(row.study_uid, row.exam, date="").list_keys():
                if exam_key not in placeholders and exam_key not in shared_keys:
                    self._by_exam[exam_key].add(patient_rows)

    def get_patient_rows(self, row: Row) -> PatientRows:
        return self._by_patient[self._build_patient_key(row)]

    def find_patient_rows(
        self, image: ImageKey, exam_ids: ExamIds, table_patient_id: str
    ) -> list[PatientRows]:
        """Return the rows of the patient of `image`, and rows that match only by `exam_ids`."""
        if not self._by_patient:
            return []
        matches = []
        for patient_id in self._list_candidate_ids(image, table_patient_id):
            if patient_rows := self._by_patient.get(patient_id.casefold()):
                matches.append(patient_rows)
                break
        for exam_key in exam_ids.list_keys():
            candidates = self._by_exam.get(exam_key, ())
            # An exam id that several patients share, such as a visit number, identifies none.
            if len(candidates) != 1:
                continue
            (candidate,) = candidates
            # After the first match, only rows without a patient id are added.
            if not matches or (candidate not in matches and not candidate.patient):
                matches.append(candidate)
        return matches

    def _list_candidate_ids(self, image: ImageKey, table_patient_id: str) -> list[str]:
        if self._options.is_patient_in_path:
            return [extract_patient_id(image.path, self._options)]
        if patient_id := table_patient_id or image.patient_id:
            return [patient_id]
        stem = get_file_stem(image.path)
        return [stem, *list_name_prefixes(stem)]

    def _build_patient_key(self, row: Row) -> str:
        """Return the case-folded patient id of `row`, or a key for its exam if it has none."""
        if row.patient:
            return row.patient.casefold()
        study_uid, accession, date = row.exam_ids.drop_placeholders(self._placeholders)
        return f"\0{accession or study_uid or date}"  # No patient id contains a NUL byte.


def _has_multiple_exams(exam_keys: set[ExamKey]) -> bool:
    """Return whether `exam_keys` has two values for one identifier."""
    if len(exam_keys) > len(ExamIds._fields):  # Constant time for a patient with many exams.
        return True
    id_names = {name for name, _ in exam_keys}
    return len(id_names) < len(exam_keys)
