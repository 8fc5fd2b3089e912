import json
from dataclasses import asdict

import pytest

from preprocessing.labels import TableError, TableOptions, read_table


@pytest.mark.parametrize("separator", [",", ";", "\t", " | "])
def test_titles_blank_lines_whitespace_and_totals_are_ignored(read_csv, separator):
    lines = [
        "BI-RADS export",
        "",
        " File Name # Bi-Rads ",
        "#",
        'a.png # "4" ',
        "File Name#Bi-Rads",
    ]
    lines += ["b.png#2", "Total#2", "Printed on Monday", "```", "-#-"]
    table = read_csv(*(line.replace("#", separator) for line in lines))
    assert [(row.line, row.image, row.values.get("birads")) for row in table.rows] == [
        (5, "a.png", 4),
        (7, "b.png", 2),
    ]
    assert [row.line for row in table.skipped_rows] == [8, 9, 10, 11]


CELLS_BY_CATEGORY = {
    4: ["4", "4a", "4C", "4 b", "BI-RADS 4", "Birad4", "4.0", "4,0", "IV", "IVa", "0/4"],
    3: ["3$2", "2; 3", "BIRADS: III", "3 - probably benign", "3\n2", "3.00E+00"],
    2: ["2,0", "Category 2 (benign)", "1+2"],
    0: ["0", "3$0"],
    6: ["VI", "6$5"],
}


@pytest.mark.parametrize(
    ("text", "birads"),
    [(cell, category) for category, cells in CELLS_BY_CATEGORY.items() for cell in cells],
)
def test_birads_cell_parses_to_most_suspicious_category(read_csv, text, birads):
    (row,) = read_csv("file,birads", f'a,"{text}"').rows
    assert (row.values.get("birads"), row.raw_values["birads"]) == (birads, text)


@pytest.mark.parametrize("text", ["7", "4.5", "B", "M3", "45", "-1", "2 (left)", "4$x", "$"])
def test_invalid_birads_cell_warns_without_raising(read_csv, text):
    table = read_csv("file,birads", "a,1", f"b,{text}")
    assert [row.values.get("birads") for row in table.rows] == [1, None]
    assert table.warnings == [
        f"Line 3: BI-RADS {text!r} is not understood; map it with --value THEIRS=OURS."
    ]


def test_local_codes_require_mapping_which_is_applied_once(read_csv):
    lines = ["file,side,birads", "a,1,N", "b,2,b$S", "c,1,3.0"]
    with pytest.raises(TableError, match=r"'N'.*--value"):
        read_csv(*lines[:3])
    values = {"N": "1", "B": "2", "S": "4", "3": "4a", "4": "5", "side:1": "L", "side:2": "R"}
    rows = read_csv(*lines, values=values).rows
    assert [(row.laterality, row.values.get("birads")) for row in rows] == [
        ("L", 1),
        ("R", 4),
        ("L", 4),
    ]


@pytest.mark.parametrize("density", ["BI-RADS density,3", "BreastCompositionBirads,3", "BIRADS,c"])
def test_density_column_is_not_detected_as_assessment(read_csv, density):
    header, value = density.split(",")
    assert read_csv(f"file,{header},assessment", f"a,{value},5").rows[0].values.get("birads") == 5
    with pytest.raises(TableError, match="--column birads=HEADER"):
        read_csv(f"file,{header}", f"a,{value}")


def test_two_assessment_candidates_require_column_option(read_csv):
    lines = ["file,BI-RADS reader A,BI-RADS reader B", "a,2,4"]
    with pytest.raises(TableError, match=r"reader A.*reader B.*--column birads="):
        read_csv(*lines)
    assert (
        read_csv(*lines, columns={"birads": "bi-rads reader b"}).rows[0].values.get("birads") == 4
    )


def test_ambiguous_metadata_field_is_unmapped_with_warning(read_csv):
    table = read_csv("file,side,laterality,birads", "a,L,R,2")
    assert table.rows[0].laterality == ""
    assert "--column side=HEADER" in table.warnings[0]


@pytest.mark.parametrize(
    "header", [["patient,BIRADS_R,Left BI-RADS"], ["patient,BI-RADS,", ",Right,Left"]]
)
def test_per_breast_columns_produce_one_row_each(read_csv, header):
    rows = read_csv(*header, "p,1,5").rows
    assert [(row.laterality, row.values.get("birads")) for row in rows] == [("L", 5), ("R", 1)]


def test_headers_in_any_language_can_be_mapped(read_csv):
    columns = {"image": "Datei", "birads": "Befund"}
    (row,) = read_csv("Liste", "Datei;Befund", "a;BI-RADS 3", columns=columns).rows
    assert (row.image, row.values.get("birads")) == ("a", 3)


@pytest.mark.parametrize(
    ("cell", "patient"),
    [
        ("007", "007"),
        ("'007", "007"),
        ('="007"', "007"),
        ("20586908.0", "20586908"),
        ('"20,586,908"', "20586908"),
        ("2.0586908E+07", "20586908"),
        ("12e4", "12e4"),
        ("N/A", ""),
    ],
)
def test_spreadsheet_formatting_is_stripped_from_ids(read_csv, cell, patient):
    assert read_csv("file,patient,birads", f"a,{cell},1").rows[0].patient == patient


@pytest.mark.parametrize(
    ("line", "cause"), [("b,2.06E+07,1", "rounded"), ("b,Doe, J,1", "more cells than the header")]
)
def test_malformed_row_has_error(read_csv, line, cause):
    assert cause in read_csv("file,patient,birads", "a,p,1", line).rows[1].error


def test_view_cell_supplies_laterality_and_implant(read_csv):
    rows = read_csv("file,view,birads", "a,RCC,1", "b,L-MLO ID,1", "c,LM,1", "d,CC spot,1").rows
    assert [(row.laterality, row.view_position, row.implant) for row in rows] == [
        ("R", "CC", None),
        ("L", "MLO", True),
        ("", "LM", None),
        ("", "SPOT", None),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "2021-03-14 09:30",
        "20210314",
        "14.03.2021",
        "3/14/21",
        "14-Mar-2021",
        "44269",
        "20210314093000",
        "2021年3月14日",
    ],
)
def test_dates_are_converted_to_dicom_format(read_csv, cell):
    assert read_csv("patient,date,birads", f"p,{cell},1").rows[0].date == "20210314"


def test_ambiguous_date_requires_date_order(read_csv):
    lines = ["patient,date,birads", "p,01/02/2024,1"]
    with pytest.raises(TableError, match=r"line 2.*01/02/2024.*--date-order"):
        read_csv(*lines)
    assert read_csv(*lines, date_order="mdy").rows[0].date == "20240102"
    assert read_csv(*lines, "q,13/02/2024,1").rows[0].date == "20240201"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_file_requires_encoding_option(write_csv, encoding):
    path = write_csv("file,birads", "São,1", encoding=encoding)
    with pytest.raises(TableError, match="--encoding"):
        read_table(path)
    assert read_table(path, TableOptions(encoding=encoding)).rows[0].image == "São"


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([""], {}, "is empty"),
        (["file,birads"], {}, "no row with a BI-RADS"),
        (["age,birads", "50,1"], {}, "--column image=HEADER"),
        (["file,prior BI-RADS", "a,1"], {}, "a prior exam"),
        (["file,birads", 'a,"1', "b,2"], {}, "line 2 .*quotation mark"),
        (
            ["file,birads", "a,1"],
            {"columns": {"side": "Seite"}},
            "no column has the header 'Seite'",
        ),
        (["file,birads", "a,1"], {"columns": {"grade": "birads"}}, "'grade' is not a field name"),
        (["file,birads", "a,1"], {"values": {"N": "9"}}, "--value N=9"),
        (["file,birads", "a,1"], {"encoding": "klingon"}, "not a known text encoding"),
        (["PK\x03\x04 cut short"], {}, "cannot be read as a workbook"),
    ],
)
def test_unusable_table_raises_error_with_cause(read_csv, lines, options, message):
    with pytest.raises(TableError, match=message):
        read_csv(*lines, **options)


def test_file_over_size_limit_is_rejected(tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(TableError, match="limit of 50 MB"):
        read_table(path)


def test_options_round_trip_through_json():
    options = TableOptions(columns={"birads": "Befund"}, values={"N": "1"}, patient_from="name")
    assert TableOptions(**json.loads(json.dumps(asdict(options)))) == options
