import openpyxl
import pytest

from preprocessing.labels import TableError
from preprocessing.labels.patient_lists import normalise_patient_id, read_patient_list

EXPECTED_IDS = {normalise_patient_id("00123"), normalise_patient_id("AB 77")}


def read_list_text(tmp_path, text, known_ids=()):
    path = tmp_path / "list.csv"
    path.write_text(text)
    return read_patient_list(path, "utf-8-sig", lambda: known_ids)


@pytest.mark.parametrize(
    "text",
    [
        "00123\nAB 77\n",
        "\ufeff123.0\r\n\r\n  ab-77",
        "Opt-outs of 2024\nPatient ID\n123\nAB77\n",
        'no;MRN;since\n1;="00123";01/02/2024\n;;\n2;ab 77;2024-03-04\n',
        "name\tpatient\nSmith, Jo\t123\nAB77\n",
        "123\npatient\nAB77\npatient\n",
        "Opt-out list, 2024-03-01\n\nMRN,name\n123,Jo\nAB77,Al\n",
        "NHS number\n123\nAB77\n",
    ],
)
def test_patient_ids_are_independent_of_file_format(tmp_path, text):
    assert read_list_text(tmp_path, text) == EXPECTED_IDS


def test_id_resembling_header_is_parsed_as_id(tmp_path):
    assert read_list_text(tmp_path, "patient1\npatient2\n") == {"patient1", "patient2"}


def test_every_worksheet_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["patient", "since"])
    book.active.append([123, "2024"])
    book.create_sheet("2025").append(["AB77"])
    book.save(tmp_path / "list.xlsx")
    assert read_patient_list(tmp_path / "list.xlsx", "utf-8") == EXPECTED_IDS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ("123,Smith\n456,Jones\n", "line 1 has several cells"),
        ("patient,name,since\n,Smith,2024\n", "line 2 has no patient id"),
        ("patient\n1.23E+11\n", "line 2: the id 1.23E\\+11 has lost digits"),
        ("712\n10455 Mary Major\n", "line 2: '10455 Mary Major' is not one patient id"),
        ("712\n10455 Jo\n", "line 2"),
        ("712\nMRN: 20533\n", "line 2"),
        ("712\nMRN 20533\n", "line 2"),
        ("MRN: 20533\npatient\n712\n", "line 1"),
        ("10455 Mary Major\npatient\n712\n", "line 1"),
        ("712\n30871 / 30872\n", "line 2"),
        ("712\n30871 30872\n", "line 2"),
        ("Jane Roe\n712\n", "line 1"),
        ("patient\nn/a\n", "line 2"),
        ("patient\n2024-01-02\n", "line 2"),
        ("patient\nAB77\tmore\n", "line 2"),
        ("patient\n123,456\n", "line 2 has several cells"),
        ('patient\n"123\n456"\n', "line 2"),
        ("patient,since\n,2024-01-02\n", "line 2 has no patient id"),
        ("no,patient\n1,\n", "line 2 has no patient id"),
        ("Patient,NHS number\nJane Roe,00712\n", "column 'Patient', line 2"),
    ],
)
def test_list_that_could_omit_a_patient_is_rejected(tmp_path, text, cause):
    with pytest.raises(TableError, match=cause):
        read_list_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("712 713\n", "line 1"),
        ("712/713\n", "line 1"),
        ('patient\n"712,713"\n', "line 2"),
        ("Patient,NHS number\n1,712\n", "column 'NHS number'"),
    ],
)
def test_malformed_entry_containing_a_known_id_is_rejected(tmp_path, text, cause):
    with pytest.raises(TableError, match=cause):
        read_list_text(tmp_path, text, known_ids=["00712", "00800"])


@pytest.mark.parametrize(
    ("text", "known_ids", "expected"),
    [
        ("943 476 5919\n850101/1234\n", [], {"9434765919", "8501011234"}),
        ("patient\nQWERTY\nZXCVB\n", ["QWERTY", "ASDFG"], {"qwerty", "zxcvb"}),
        ("Case 0012\n", ["Case 0012"], {"case0012"}),
    ],
)
def test_ids_in_a_hospital_specific_format_are_accepted(tmp_path, text, known_ids, expected):
    assert read_list_text(tmp_path, text, known_ids) == expected


@pytest.mark.parametrize(
    ("entry", "known_ids"),
    [
        ("943 476 5910", ["943", "4010232137", "4010232138"]),
        ("943 476 5919", ["476", "east-0001"]),  # An NHS number with a valid check digit.
    ],
)
def test_grouped_number_is_one_id_even_if_a_group_is_a_known_id(tmp_path, entry, known_ids):
    assert read_list_text(tmp_path, f"patient\n{entry}\n", known_ids) == {entry.replace(" ", "")}


@pytest.mark.parametrize(
    ("entry", "known_ids"),
    [("943 476 5910", ["476", "east-0001"]), ("712 713", ["712", "713", "100000", "100001"])],
)
def test_groups_that_may_be_separate_ids_are_rejected(tmp_path, entry, known_ids):
    with pytest.raises(TableError, match="line 2"):
        read_list_text(tmp_path, f"patient\n{entry}\n", known_ids)
