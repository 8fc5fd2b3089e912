import pytest
from click.testing import CliRunner

from federation.commands.labels import print_label_table


def invoke_command(path, *options):
    return CliRunner().invoke(print_label_table, [str(path), *options])


def test_csv_is_written_to_stdout_and_diagnostics_to_stderr(write_csv):
    path = write_csv("Nr;accession;side;implant;Befund", "007;A1;both;no;N", "008;A2;left;;x")
    result = invoke_command(
        path, "--column", "patient=Nr", "--column", "birads=Befund", "--value", "N=1"
    )
    assert result.stdout.splitlines() == [
        "image,patient,exam,side,view,birads,implant",
        ",007,A1,L,,1,no",
        ",007,A1,R,,1,no",
        ",008,A2,L,,,",
    ]
    assert "birads: column 'Befund'" in result.stderr
    assert "Line 3: BI-RADS 'x' is not understood" in result.stderr


def test_formula_cells_are_escaped_and_round_trip(write_csv):
    output = invoke_command(write_csv("file,patient,birads", "=1+1,@me,4a")).stdout
    assert output.splitlines()[1] == "'=1+1,'@me,,,,4,"
    assert invoke_command(write_csv(output)).stdout == output


def test_patient_id_is_extracted_from_file_name(write_csv):
    result = invoke_command(
        write_csv("file,patient,birads", "P1_CC.png,removed,1"), "--patient-from", "name"
    )
    assert result.stdout.splitlines()[1] == "P1_CC.png,P1,,,,1,"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "labels.csv: no column contains the BI-RADS assessment"),
        (["--column", "birads"], "FIELD=HEADER"),
        (["--value", "N=1", "--value", "N=2"], "given twice"),
        (["--patient-from", "name", "--patient-pattern", "("], "not a valid regular expression"),
    ],
)
def test_invalid_input_exits_with_error_message(write_csv, options, message):
    result = invoke_command(write_csv("file,grade", "a,1"), *options)
    assert result.exit_code != 0
    assert result.stdout == ""
    assert message in result.stderr


def test_constant_patient_id_warns(write_csv):
    path = write_csv("file,patient,birads", "a,removed,1", "b,removed,2")
    assert "the same patient id" in invoke_command(path).stderr
    assert "Warning" not in invoke_command(path, "--patient-from", "name").stderr
