"""A small file that expands to a large table is refused within the memory limit."""

import subprocess
import sys
import zipfile

import openpyxl
import pytest

from preprocessing.labels import TableError, TableOptions, read_table, sheets

MAX_PEAK_MB = 400
# `ru_maxrss` of a new process starts at its parent's, so `VmHWM` is read instead.
MEASURE_SCRIPT = """
import pathlib, re, resource, sys
from preprocessing.labels import TableError, read_table
try:
    read_table(pathlib.Path(sys.argv[1]))
except TableError as error:
    print(error)
own_peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
print((own_peak + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) // 1000)
"""


def write_xlsx(path, *far_cells):
    """Write a table of one row, with one sheet for each of `far_cells`."""
    book = openpyxl.Workbook()
    for far_cell in far_cells:
        sheet = book.create_sheet()
        sheet.append(["File", "BI-RADS"])
        sheet.append(["a", 4])
        sheet[far_cell] = "note"
    book.save(path)


def write_ods(path, row_count, column_count, text):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><table:table table:name="Labels">'
            f'<table:table-row table:number-rows-repeated="{row_count}">'
            f'<table:table-cell table:number-columns-repeated="{column_count}" '
            f'office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
            "</table:table-row></table:table></office:document-content>",
        )


def write_zip_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(251):
            member.write(bytes(10**6))


WRITERS = {
    "far_cell": lambda path: write_xlsx(path, "AX1048576"),
    "last_cell": lambda path: write_xlsx(path, "XFD1048576"),
    "many_sheets": lambda path: write_xlsx(path, *["ALL5000"] * 50),
    "repeated_cells": lambda path: write_ods(path, 50_000, 1000, "x"),
    "repeated_text": lambda path: write_ods(path, 100_000, 1, "x" * 30_000),
    "zip_bomb": write_zip_bomb,
    "empty_csv_cells": lambda path: path.write_text("file,birads\na,4" + "," * 45_000_000),
}


@pytest.mark.parametrize("name", WRITERS)
def test_oversized_table_is_rejected_within_the_memory_limit(tmp_path, name):
    path = tmp_path / "labels"
    WRITERS[name](path)
    output = subprocess.check_output([sys.executable, "-c", MEASURE_SCRIPT, path], text=True)
    message, peak_mb = output.splitlines()
    assert "the limit of" in message
    assert int(peak_mb) < MAX_PEAK_MB


def test_distant_cell_within_the_limits_is_read(tmp_path):
    write_xlsx(tmp_path / "labels.xlsx", "B200000")
    table = read_table(tmp_path / "labels.xlsx")
    assert [(row.image, row.values) for row in table.rows] == [("a", {"birads": 4})]
    assert [row.line for row in table.skipped_rows] == [200_000]


def test_ods_within_the_limits_is_read(tmp_path):
    write_ods(tmp_path / "labels.ods", 2, 3, "x")
    assert sheets.read_sheets(tmp_path / "labels.ods", TableOptions()) == {
        "Labels": [(1, ["x"] * 3), (2, ["x"] * 3)]
    }


def test_workbook_is_rejected_after_the_timeout(tmp_path, monkeypatch):
    write_xlsx(tmp_path / "labels.xlsx", "C3")
    monkeypatch.setattr(sheets, "WORKBOOK_TIMEOUT_SECONDS", 0.001)
    with pytest.raises(TableError, match=r"limit of 0\.001 seconds"):
        read_table(tmp_path / "labels.xlsx")
