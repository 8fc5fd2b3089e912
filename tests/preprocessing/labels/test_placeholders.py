"""An anonymiser's placeholder identifies no exam."""

import pytest

from preprocessing.labels import ImageKey, TableError
from tests.preprocessing.labels.test_matching import CONFLICT, UNLABELLED, summarise_labels

EXAMS = [("p", "20190301", 1), ("p", "20220301", 5), ("q", "20200601", 2)]
PLACEHOLDERS = [
    *(("accession", value) for value in ["REMOVED", "0", "000000", "<Anonymized>", "1", "A123"]),
    *(("study_uid", value) for value in ["0", "1.2.3.4", "2.25.1234567890"]),
]
HEADERS = {"accession": "accession", "study_uid": "StudyInstanceUID"}


def build_image(patient, name, **attributes):
    return ImageKey(f"{patient}-{name}", patient, laterality="L", view_position="CC", **attributes)


@pytest.mark.parametrize(("field", "value"), PLACEHOLDERS)
@pytest.mark.parametrize("exams", [EXAMS, EXAMS[:2]], ids=["two_patients", "one_patient"])
def test_dates_distinguish_exams_with_a_placeholder_id(match_csv, field, value, exams):
    lines = [f"patient,{HEADERS[field]},date,side,birads"]
    lines += [f"{patient},{value},{date},L,{birads}" for patient, date, birads in exams]
    images = [
        build_image(patient, date, study_date=date, **{field: value}) for patient, date, _ in exams
    ]
    result = match_csv(lines, images)
    assert summarise_labels(result) == [birads for *_, birads in exams]
    assert result.labels[0].exam != result.labels[1].exam


@pytest.mark.parametrize(("field", "value"), PLACEHOLDERS)
def test_indistinguishable_exams_conflict(match_csv, field, value):
    lines = [f"patient,{HEADERS[field]},side,birads"]
    lines += [f"{patient},{value},L,{birads}" for patient, _, birads in EXAMS]
    images = [build_image(patient, date, **{field: value}) for patient, date, _ in EXAMS]
    result = match_csv(lines, images)
    assert summarise_labels(result) == [CONFLICT, CONFLICT, 2]
    # The exam's pseudonym is derived from `exam`.
    assert (result.labels[2].exam, result.labels[2].has_exam_id) == (value, False)


def test_id_of_several_patients_is_a_placeholder_among_real_ids(match_csv):
    lines = ["patient,accession,date,side,birads", "p,ACC,20220301,L,5", "r,R1,20210101,L,3"]
    images = [
        build_image("p", "a", accession="ACC", study_date="20190301"),
        build_image("q", "a", accession="ACC", study_date="20200601"),
        build_image("r", "a", accession="R1", study_date="20200101"),
    ]
    assert summarise_labels(match_csv(lines, images)) == [UNLABELLED, UNLABELLED, 3]


def test_placeholder_and_real_id_of_one_patient_are_two_exams(match_csv):
    images = [build_image("p", value, accession=value) for value in ("REMOVED", "A1")]
    result = match_csv(["patient,accession,side,birads", "p,A1,L,5"], images)
    assert summarise_labels(result) == [CONFLICT, 5]


def test_placeholder_does_not_match_another_patient(match_csv):
    images = [build_image(patient, "a", accession="REMOVED") for patient in "pq"]
    result = match_csv(["patient,accession,side,birads", "p,REMOVED,L,5"], images)
    assert [(label.patient, label.values) for label in result.labels] == [
        ("p", {"birads": 5}),
        ("q", {}),
    ]


def test_placeholder_uid_does_not_confirm_a_bare_file_name(match_csv):
    images = [ImageKey("2019/IM1", study_uid="0", study_date="20190301")]
    lines = ["file,StudyInstanceUID,date,birads", "IM1,0,2022-03-01,5"]
    assert summarise_labels(match_csv(lines, images)) == [CONFLICT]


@pytest.mark.parametrize("date", ["19000101", "20000101"])
def test_placeholder_date_identifies_no_exam(match_csv, date):
    lines = ["patient,date,side,birads"]
    lines += [f"{patient},{date},L,{birads}" for patient, _, birads in EXAMS]
    images = [
        build_image(patient, name, study_date=date, study_uid=f"1.2.3.{name}")
        for patient, name, _ in EXAMS
    ]
    assert summarise_labels(match_csv(lines, images)) == [CONFLICT, CONFLICT, 2]


@pytest.mark.parametrize(
    ("first", "second"), [("1", "2"), ("0", "1"), ("V1", "V2"), ("baseline", "followup")]
)
def test_visit_codes_identify_exams(match_csv, first, second):
    visits = [("p", first, 1), ("p", second, 5), ("q", first, 2), ("q", second, 3)]
    lines = ["patient,exam,side,birads", *(f"{p},{n},L,{birads}" for p, n, birads in visits)]
    images = [
        build_image(patient, number, accession=number, study_date=f"202{birads}0301")
        for patient, number, birads in visits
    ]
    assert summarise_labels(match_csv(lines, images)) == [1, 5, 2, 3]


def test_table_with_only_placeholders_is_read_like_one_without_exam_ids(read_csv, match_csv):
    with pytest.raises(TableError, match="--date-order"):
        read_csv("patient,accession,date,birads", "p,REMOVED,01/03/2019,1")
    lines = ["patient,accession,year,side,birads", "p,REMOVED,2019,L,1", "p,REMOVED,2022,L,5"]
    images = [build_image("p", "a", accession="REMOVED")]
    assert summarise_labels(match_csv(lines, images)) == [CONFLICT]


def test_visit_code_does_not_match_another_patient(match_csv):
    lines = ["patient,exam,side,birads", "p,V1,L,1", "p,V2,L,5"]
    images = [
        build_image(patient, "a", accession="V2", study_date=date)
        for patient, date in [("p", "20190301"), ("q", "20200601")]
    ]
    assert summarise_labels(match_csv(lines, images)) == [5, UNLABELLED]


def test_zero_is_a_placeholder_among_sequential_accession_numbers(match_csv):
    lines = ["patient,accession,side,birads", "p,0,L,1", "p,1,L,5", "q,100,L,2"]
    images = [build_image("p", value, accession=value) for value in "01"]
    assert summarise_labels(match_csv(lines, images))[0] == CONFLICT


def test_dates_match_visit_codes_to_real_accession_numbers(match_csv):
    visits = [("p", "V1", 1), ("p", "V2", 5), ("q", "V1", 2), ("q", "V2", 3)]
    lines = ["patient,exam,date,side,birads"]
    lines += [f"{patient},{code},202{birads}0301,L,{birads}" for patient, code, birads in visits]
    images = [
        build_image(patient, code, accession=f"A10{birads}", study_date=f"202{birads}0301")
        for patient, code, birads in visits
    ]
    assert summarise_labels(match_csv(lines, images)) == [1, 5, 2, 3]
