from datetime import date

import openpyxl
import pytest

from preprocessing.labels import ImageKey, TableError, TableOptions, match_labels, read_table


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About these BI-RADS labels"])
    labels = book.create_sheet("2021")
    labels.append([])
    labels.append([None, "Patient", "Date", "Side", "BI-RADS"])
    labels.append([None, 20586908.0, date(2021, 3, 2), "Left", 4])
    labels.append([None, None, date(2021, 3, 2), "Right", "3$2"])
    labels.merge_cells("B3:B4")
    second_sheet = book.create_sheet("2022")
    second_sheet.append(["Patient", "BI-RADS"])
    second_sheet.append(["007", 1])
    book.save(tmp_path / "labels.xlsx")
    return tmp_path / "labels.xlsx"


def test_numbers_dates_and_merged_cells_are_parsed_as_displayed(workbook):
    assert [
        (row.line, row.patient, row.date, row.laterality, row.values.get("birads"))
        for row in read_table(workbook).rows
    ] == [
        (3, "20586908", "20210302", "L", 4),
        (4, "20586908", "20210302", "R", 3),
    ]


def test_skipped_sheet_is_reported_and_selectable(workbook):
    assert "not '2022'" in read_table(workbook).warnings[0]
    assert read_table(workbook, TableOptions(sheet="2022")).rows[0].patient == "007"
    with pytest.raises(TableError, match=r"no sheet '2023'.*'2021', '2022'"):
        read_table(workbook, TableOptions(sheet="2023"))


def test_disjoint_sheets_are_concatenated_and_overlapping_sheets_skipped(tmp_path):
    book = openpyxl.Workbook()
    sheets = {
        "2021": [["File", "BI-RADS"], ["a", 1]],
        "2022": [["BI-RADS", "File"], [5, "b"], [2, "missing"]],
        "Second reader": [["File", "BI-RADS"], ["a", 4]],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "labels.xlsx")

    table = read_table(tmp_path / "labels.xlsx")
    result = match_labels(table, [ImageKey("a"), ImageKey("b")])
    assert [label.values.get("birads") for label in result.labels] == [1, 5]
    assert "not 'Second reader'" in table.warnings[0]
    (unmatched,) = result.unmatched_rows
    assert (unmatched.line, unmatched.explanation) == (
        3,
        "no image is called 'missing' (sheet '2022')",
    )
