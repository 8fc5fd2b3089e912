"""Breast density in the assessment's cell is never read as the assessment."""

import pytest

CELLS_BY_CATEGORY = {
    2: [
        *("BI-RADS 2 / ACR 4", "BI-RADS 2, ACR 4", "BI-RADS II / ACR IV", "ACR 4; BI-RADS 2"),
        *("2/ACR4", "BI-RADS 2\nACR 4", "BI-RADS 2 ACR 4", "BI-RADS 2 (ACR 4)", "2 - ACR d"),
        *("BIRADS 2 + ACR 3-4", "BI-RADS 2 and ACR: 4", "2; density 4", "ACR 2, densité C"),
        *("BI-RADS 2 / BI-RADS density 4", "BI-RADS 2 / BI-RADS D", "2, ACR type 4"),
        *("ACR BI-RADS 2 / ACR 4", "2 / heterogeneously dense", "2 - Benign Finding(s)"),
        *("2, benign", "BI-RADS 2 / ACR 4 (extremely dense)", "BI-RADS 2 / ACR 3/4"),
        *("BIRADS2_ACR4", "BI-RADS 2 / ACR 4.0"),
    ],
    4: ["ACR 4", "ACR BI-RADS 4", "ACR 2 / ACR 4", "BI-RADS 4a / ACR 1", "2$4 / ACR 3", "ACR 4b"],
    0: [
        "0: Incomplete - Need Additional Imaging Evaluation",
        "0 Incomplete: Need Additional Imaging Evaluation and/or Prior Mammograms for Comparison",
    ],
    3: ["3 - Probably Benign Finding - Short Interval Follow-Up Suggested"],
    5: ["5: Highly Suggestive of Malignancy - Appropriate Action Should Be Taken"],
}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(cell, category) for category, cells in CELLS_BY_CATEGORY.items() for cell in cells],
)
def test_assessment_is_parsed_from_cell_with_density_and_atlas_terms(read_csv, cell, expected):
    (row,) = read_csv("file,birads", f'a,"{cell}"').rows
    assert row.values == {"birads": expected}


@pytest.mark.parametrize(
    "cell", ["density 4", "ACR d", "BI-RADS 2 / IV", "ACR 2 / 4", "BI-RADS ? / ACR 4"]
)
def test_density_alone_or_an_ambiguous_number_is_reported(read_csv, cell):
    table = read_csv("file,birads", "a,1", f"b,{cell}")
    assert table.rows[1].values == {}
    assert f"Line 3: BI-RADS {cell!r} is not understood" in table.warnings[0]


def test_acr_grade_is_not_an_assessment_in_a_column_with_acr_density(read_csv):
    lines = ["file,birads", "a,BI-RADS 2 / ACR 3", "b,ACR 4"]
    assert [row.values for row in read_csv(*lines).rows] == [{"birads": 2}, {}]
    assert read_csv(*lines, values={"ACR 4": "4"}).rows[1].values == {"birads": 4}


def test_local_code_is_mapped_in_cell_with_density(read_csv):
    (row,) = read_csv("file,birads", "a,N / ACR 4", values={"N": "1"}).rows
    assert row.values == {"birads": 1}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("ACR 4 a", 4),
        ("ACR 4 (b)", 4),
        ("BI-RADS ACR 1", 1),
        ("ACR 3 à contrôler", None),
        ("ACR 4 / 5", None),
    ],
)
def test_cell_without_a_second_assessment_is_no_evidence_of_acr_density(read_csv, cell, expected):
    table = read_csv("file,birads", "a,ACR 1", "b,ACR 4", f"c,{cell}")
    assert [row.values.get("birads") for row in table.rows] == [1, 4, expected]


@pytest.mark.parametrize("cell", ["ACR 4", "ACR 4 a", "BI-RADS ACR 4"])
def test_cell_with_two_breasts_is_evidence_of_acr_density(read_csv, cell):
    table = read_csv("file,birads", 'a,"BI-RADS 2 / ACR 3; BI-RADS 1 / ACR 3"', f"b,{cell}", "c,1")
    assert [row.values.get("birads") for row in table.rows] == [2, None, 1]
