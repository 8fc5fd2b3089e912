import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocessing.labels import ImageKey, Row, Table, match_labels
from preprocessing.reasons import PatientIdProblem

CONFLICT, UNLABELLED = "label_conflict", "unlabelled"


def build_exam_images(patient="p", lateralities="LR", **attributes):
    """Return a CC and an MLO image for each of `lateralities`, in that order."""
    return [
        ImageKey(
            f"{patient}/{attributes}{side}{view}",
            patient,
            laterality=side,
            view_position=view,
            **attributes,
        )
        for side in lateralities
        for view in ("CC", "MLO")
    ]


def build_image_keys(*paths):
    return [ImageKey(path) for path in paths]


def summarise_labels(result):
    """Return the BI-RADS category of each label in `result`, or else its last reason code."""
    return [
        label.values["birads"] if label.values else label.get_reasons("birads")[-1]
        for label in result.labels
    ]


@pytest.mark.parametrize("path", ["123_a_CC.png", "images/123_a_CC.png"])
@pytest.mark.parametrize(
    "reference",
    [
        "images/123_a_CC.png",
        r".\images\123_a_CC.png",
        r"D:\Export\Images\123_A_CC.PNG",
        "/data/images/123_a_CC.png",
        "123_a_CC.png",
        "123_a_CC",
        "123_a_CC.dcm",
        "123.0",
        "1.2.3.4",
    ],
)
def test_image_reference_matches_by_path_name_stem_prefix_or_uid(match_csv, path, reference):
    images = [ImageKey(path, sop_uid="1.2.3.4"), ImageKey("1234_a_CC.png")]
    result = match_csv(["file,birads", f"{reference},4"], images)
    assert summarise_labels(result) == [4, UNLABELLED]
    assert result.unmatched_rows == []


@pytest.mark.parametrize(
    ("reference", "paths", "explanation"),
    [
        ("x.png", ["a/x.png", "b/x.png"], "fits 2 files"),
        ("x", ["x.png", "x.dcm"], "fits 2 files"),
        ("x", ["x_1.png", "x_2.png"], "fits 2 files"),
        ("a/x.png", ["b/x.png", "c/y.png"], "no image is called"),
        ("x.png", ["x_mask.png", "y.png"], "no image is called"),
    ],
)
def test_ambiguous_or_unknown_reference_is_unmatched(match_csv, reference, paths, explanation):
    result = match_csv(["file,birads", f"{reference},4"], build_image_keys(*paths))
    assert summarise_labels(result) == [UNLABELLED] * 2
    (row,) = result.unmatched_rows
    assert row.line == 2
    assert explanation in row.explanation


def test_row_of_missing_file_does_not_match_another_file(match_csv):
    assert summarise_labels(
        match_csv(["file,birads", "x,5", "x_b,1"], build_image_keys("x_b.png"))
    ) == [1]
    assert summarise_labels(
        match_csv(["file,birads", "a/x,5", "b/x,1"], build_image_keys("x.png"))
    ) == [CONFLICT]


def test_patient_id_disambiguates_duplicate_file_names(match_csv):
    lines = ["patient,file,birads", "b,CC.png,5", "a,CC.png,1"]
    assert summarise_labels(match_csv(lines, build_image_keys("a/CC.png", "b/CC.png"))) == [1, 5]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 6), min_size=1), st.sampled_from(["", "x.png"]))
def test_findings_merge_to_most_suspicious_category(categories, image):
    rows = [
        Row(index, image, "p", laterality="L", values={"birads": birads})
        for index, birads in enumerate(categories)
    ]
    result = match_labels(Table(rows, [], {}, []), [ImageKey("x.png", "p", laterality="L")])
    assert summarise_labels(result) == [min(categories, key=[6, 5, 4, 0, 3, 2, 1].index)]


def test_labels_include_reason_codes_and_raw_values(match_csv):
    lines = [
        "file,view,implant,birads",
        "a,CC,no,0",
        "b,CC,,6",
        "c,CC,yes,4a",
        "d,ML,,1",
        "e,ML,,1",
    ]
    labels = match_csv(
        lines, [*build_image_keys(*"abcd"), ImageKey("e", view_position="MLO")]
    ).labels
    assert [
        (label.view_position, label.raw_values["birads"], label.get_reasons("birads"))
        for label in labels
    ] == [
        ("CC", "0", ("birads_0",)),
        ("CC", "6", ("birads_6",)),
        ("CC", "4a", ("implant",)),
        ("ML", "1", ("special_view",)),
        ("MLO", "1", ()),
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["p,L,,4", "p,R,,1"], [4, 4, 1, 1]),
        (["p,L,CC,4", "p,L,,2"], [4, 2, UNLABELLED, UNLABELLED]),
        (["p,B,,3"], [3] * 4),
        (["p,,,2", "p,R,,5"], [2, 2, 5, 5]),
        (["p,,,4"], [CONFLICT] * 4),
        (["p,,,0"], [CONFLICT] * 4),
        (["p,L,,2", "p,L,,?4", "p,R,,1", "p,R,,"], [CONFLICT, CONFLICT, 1, 1]),
        (["p,upper,,2", "q,L,,1"], [UNLABELLED] * 4),
    ],
)
def test_row_applies_to_view_breast_or_exam(match_csv, rows, expected):
    assert (
        summarise_labels(match_csv(["patient,side,view,birads", *rows], build_exam_images()))
        == expected
    )


def test_laterality_is_optional_for_named_image_or_unilateral_exam(match_csv):
    assert summarise_labels(match_csv(["file,birads", "x,5"], [ImageKey("x", laterality="L")])) == [
        5
    ]
    images = build_exam_images(lateralities="L", accession="1") + build_exam_images(accession="2")
    result = match_csv(["patient,accession,birads", "p,1,5", "p,2,5"], images)
    assert summarise_labels(result) == [5, 5] + [CONFLICT] * 4
    assert [row.line for row in result.unmatched_rows] == [3]


def test_rows_contradicting_image_or_each_other_conflict(match_csv):
    lines = ["file,patient,side,birads", "a,p,R,1", "b,p,L,1", "b,q,L,1"]
    assert (
        summarise_labels(match_csv(lines, [ImageKey("a", laterality="L"), ImageKey("b")]))
        == [CONFLICT] * 2
    )


def test_file_name_supplies_patient_and_laterality_without_dicom_tags(match_csv):
    lines = ["patient,side,birads", "P1,L,4", "P1,R,1", "P10,L,2"]
    images = build_image_keys("P1_L_CC.png", "P1_RMLO.png", "P1_other.png", "P10-left.png")
    assert summarise_labels(match_csv(lines, images)) == [4, 1, CONFLICT, 2]


@pytest.mark.parametrize(
    ("header", "key", "first", "second"),
    [
        ("accession", "accession", "A1", "A2"),
        ("StudyInstanceUID", "study_uid", "1.2.3.1", "1.2.3.2"),
        ("exam", "study_uid", "1.2.3.1", "1.2.3.2"),
        ("date", "study_date", "20200101", "20220101"),
    ],
)
def test_row_does_not_label_another_exam(match_csv, header, key, first, second):
    earlier, later = (
        build_exam_images(lateralities="L", **{key: first}),
        build_exam_images(lateralities="L", **{key: second}),
    )
    lines = [f"patient,{header},side,birads", f"p,{second},L,5"]
    result = match_csv(lines, earlier + later)
    assert summarise_labels(result) == [UNLABELLED, UNLABELLED, 5, 5]
    assert [label.exam for label in result.labels] == [first, first, second, second]
    assert summarise_labels(match_csv(lines, earlier)) == [UNLABELLED] * 2
    assert (
        summarise_labels(match_csv(["patient,side,birads", "p,L,5"], earlier + later))
        == [CONFLICT] * 4
    )
    assert (
        summarise_labels(match_csv([*lines, f"p,{first},L,1"], build_exam_images(lateralities="L")))
        == [CONFLICT] * 2
    )


def test_accession_number_matches_exam_without_patient_id(match_csv):
    images = build_exam_images("own", accession="A1")
    assert summarise_labels(match_csv(["accession,birads", "A1,2"], images)) == [2] * 4
    labels = match_csv(["patient,accession,birads", "listed,A1,2"], images).labels
    assert {(label.patient, label.values.get("birads")) for label in labels} == {("listed", 2)}


def test_leading_zeros_distinguish_patient_ids(match_csv):
    result = match_csv(["patient,birads", "7,1"], build_exam_images("007"))
    assert summarise_labels(result) == [UNLABELLED] * 4
    assert "leading zeros" in result.unmatched_rows[0].explanation


def test_patient_id_variants_resolve_to_one_id(match_csv):
    images = [ImageKey(name, "own") for name in "abc"]
    labels = match_csv(["file,patient,birads", "a,P1,1", "b,,1", "c,P1,1"], images).labels
    assert {label.patient for label in labels} == {"P1"}
    labels = match_csv(["file,patient,birads", "a,P1,1", "b,p1,1"], build_image_keys(*"ab")).labels
    assert {label.patient for label in labels} == {"P1"}


@pytest.mark.parametrize(
    ("patient_ids", "problem"),
    [
        ("aabbcc", None),
        ("aaaaaa", PatientIdProblem.CONSTANT),
        (["removed"] * 2, PatientIdProblem.CONSTANT),
        ("abcdef", PatientIdProblem.NEVER_REPEATS),
        (["a", "a", ""], PatientIdProblem.MISSING),
        (["a", "a", "unknown"], PatientIdProblem.MISSING),
    ],
)
def test_ids_that_would_leak_across_splits_are_reported(match_csv, patient_ids, problem):
    rows = [
        f"f{index},{patient},{'MLO' if index % 2 else 'CC'},1"
        for index, patient in enumerate(patient_ids)
    ]
    images = build_image_keys(*(f"f{index}" for index in range(len(patient_ids))), "stray.png")
    assert match_csv(["file,patient,view,birads", *rows], images).patient_problem == problem


@pytest.mark.parametrize(
    ("options", "patient"),
    [
        ({}, "removed"),
        ({"patient_from": "file"}, "own"),
        ({"patient_from": "name"}, "12"),
        ({"patient_from": "folder"}, "top"),
        ({"patient_from": "name", "patient_pattern": "_([^_]+)_"}, "ab"),
    ],
)
def test_patient_from_selects_the_id_source(match_csv, options, patient):
    images = [ImageKey("top/exam/12_ab_CC.dcm", "own")]
    (label,) = match_csv(["file,patient,birads", "12,removed,1"], images, **options).labels
    assert (label.patient, label.values.get("birads")) == (patient, 1)


def test_without_a_table_every_image_is_unlabelled():
    result = match_labels(None, build_exam_images())
    assert summarise_labels(result) == [UNLABELLED] * 4
    assert result.labels[0].patient == "p"


@pytest.mark.parametrize(
    "build_row",
    [
        lambda index: Row(index, f"export/{index}/0.dcm", values={"birads": 2}),
        lambda index: Row(index, "0.dcm", str(index), values={"birads": 2}),
        lambda index: Row(index, patient="removed", exam=f"A{index}", values={"birads": 2}),
        lambda index: Row(index, patient="removed", date="20200101", values={"birads": 2}),
    ],
)
def test_large_table_with_identical_names_or_ids_is_matched(build_row):
    image_count = 10_000
    images = [
        ImageKey(f"{index}/0.dcm", "removed", accession=f"A{index}", study_date="20200101")
        for index in range(image_count)
    ]
    table = Table([build_row(index) for index in range(image_count)], [], {}, [])
    result = match_labels(table, images)
    assert summarise_labels(result) == [2] * image_count


def test_row_does_not_match_same_name_in_another_directory(match_csv):
    images = build_image_keys("x.png", "other/y.png")
    assert summarise_labels(match_csv(["file,birads", "other/x.png,5"], images)) == [UNLABELLED] * 2
    assert summarise_labels(
        match_csv(["file,birads", "old/x.png,5", "x.png,1"], build_image_keys("x.png"))
    ) == [1]


def test_file_name_without_directory_requires_matching_exam_date(match_csv):
    images = [ImageKey("2021/IM1", study_date="20210314")]
    assert summarise_labels(match_csv(["file,date,birads", "IM1,2019-03-14,5"], images)) == [
        CONFLICT
    ]
    assert summarise_labels(match_csv(["file,date,birads", "IM1,2021-03-14,5"], images)) == [5]
    assert summarise_labels(match_csv(["file,date,birads", "2021/IM1,2019-03-14,5"], images)) == [5]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [("Year", "2019", "2021"), ("Visit", "1", "2"), ("Seen", "2019-03-14", "2021-03-14")],
)
def test_unmapped_visit_column_indicates_multiple_exams(match_csv, header, first, second):
    lines = [f"patient,{header},side,birads", f"p,{first},L,5", f"p,{second},L,1"]
    assert summarise_labels(match_csv(lines, build_exam_images(lateralities="L"))) == [CONFLICT] * 2
    assert summarise_labels(
        match_csv(lines, build_exam_images(lateralities="L"), columns={"date": ""})
    ) == [5, 5]


@pytest.mark.parametrize(
    ("date", "expected"), [("2021-03", 5), ("2021", 5), ("2019-03", CONFLICT), ("spring", CONFLICT)]
)
def test_partial_date_must_match_study_date(match_csv, date, expected):
    images = build_exam_images(lateralities="L", study_date="20210314")
    assert (
        summarise_labels(match_csv(["patient,date,side,birads", f"p,{date},L,5"], images))
        == [expected] * 2
    )


def test_same_file_name_in_two_directories_indicates_two_exams(match_csv):
    images = build_image_keys("2019/p_L_CC.png", "2021/p_L_CC.png")
    assert summarise_labels(match_csv(["patient,side,birads", "p,L,4"], images)) == [CONFLICT] * 2


@pytest.mark.parametrize("blank", ["", "ditto"])
def test_more_suspicious_row_without_id_invalidates_preceding_row(match_csv, blank):
    lines = ["patient,side,birads", "p,L,2", "p,R,3", f"{blank},L,5", f"{blank},R,1"]
    result = match_csv(lines, build_exam_images())
    assert summarise_labels(result) == [UNLABELLED, UNLABELLED, 3, 3]
    assert "give every row its id" in result.unmatched_rows[0].explanation


def test_two_categories_with_two_lateralities_are_rejected(match_csv):
    assert (
        summarise_labels(
            match_csv(["patient,side,birads", "p,L/R,2/5", "q,L,1"], build_exam_images())
        )
        == [UNLABELLED] * 4
    )
    assert (
        summarise_labels(match_csv(["patient,side,birads", "p,L/R,2"], build_exam_images()))
        == [2] * 4
    )


def test_ultrasound_row_is_skipped(match_csv):
    lines = ["patient,modality,side,birads", "p,MG,L,2", "p,US,L,5", "p,Mammo + US,R,3"]
    result = match_csv(lines, build_exam_images())
    assert summarise_labels(result) == [2, 2, 3, 3]
    assert [row.line for row in result.unmatched_rows] == [3]
