"""`mammofed labels`: print a hospital's label table as parsed."""

from collections.abc import Sequence
from pathlib import Path

import click

from federation.commands.table_options import add_table_options
from federation.common.tables import to_csv
from preprocessing.labels import ImageKey, Row, Table, TableOptions, match_labels, read_table
from preprocessing.labels.cells import LATERALITIES
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS, list_outcome_fields
from preprocessing.labels.patients import extract_patient_id
from preprocessing.reasons import PatientIdProblem

CSV_HEADER = ("image", "patient", "exam", "side", "view", DEFAULT_OUTCOME, "implant")
_IMPLANT_CELLS = {True: "yes", False: "no", None: ""}
# A missing id is not reported here, because the image files may have a Patient ID.
_PATIENT_ID_MESSAGES = {
    PatientIdProblem.CONSTANT: "Every image has the same patient id",
    PatientIdProblem.NEVER_REPEATS: "No patient id repeats, although there are several views",
}


@click.command("labels")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@add_table_options
def print_label_table(file: Path, table_options: TableOptions) -> None:
    """Parse the label table FILE, and print its rows as CSV.

    The column mapping and any warnings are written to standard error.
    """
    table = read_table(file, table_options)
    additional_outcomes = _list_additional_outcomes(table)
    records = [[*CSV_HEADER, *additional_outcomes]]
    for row in table.rows:
        records += _build_csv_records(row, additional_outcomes, table_options)
    click.echo(to_csv(records).encode(), nl=False)

    for field, header in table.columns.items():
        click.echo(f"{field}: column {header!r}", err=True)
    for warning in table.warnings + _check_patient_ids(table, table_options):
        click.echo(f"Warning: {warning}", err=True)
    labelled_rows = [row for row in table.rows if _has_valid_value(row)]
    click.echo(f"{len(labelled_rows)} of {len(table.rows)} rows give a label.", err=True)


def _list_additional_outcomes(table: Table) -> list[str]:
    """Return the outcomes that have a column in `table`, except `DEFAULT_OUTCOME`."""
    return [
        outcome
        for outcome in OUTCOME_READERS
        if outcome != DEFAULT_OUTCOME and table.columns.keys() & list_outcome_fields(outcome)
    ]


def _build_csv_records(
    row: Row, additional_outcomes: Sequence[str], options: TableOptions
) -> list[list[str]]:
    """Return one record for `row`, or one per breast if `row` is bilateral and has no image."""
    patient = row.patient
    if row.image and options.is_patient_in_path:
        patient = extract_patient_id(row.image, options)
    if row.laterality != "B":
        lateralities = [row.laterality]
    elif row.image:
        lateralities = [""]
    else:
        lateralities = list(LATERALITIES)
    label_cells = [_format_value(row, DEFAULT_OUTCOME), _IMPLANT_CELLS[row.implant]]
    label_cells += [_format_value(row, outcome) for outcome in additional_outcomes]
    return [
        [row.image, patient, row.exam_key, laterality, row.view_position, *label_cells]
        for laterality in lateralities
    ]


def _format_value(row: Row, outcome: str) -> str:
    return str(row.values.get(outcome, ""))


def _has_valid_value(row: Row) -> bool:
    return any(not row.has_error(outcome) for outcome in row.values)


def _check_patient_ids(table: Table, options: TableOptions) -> list[str]:
    """Return a warning if the patient ids in `table` would prevent freezing a dataset."""
    if options.patient_from != "table":
        return []
    image_paths = {row.image for row in table.rows if row.image}
    images = [ImageKey(path) for path in image_paths]
    problem = match_labels(table, images, options).patient_problem
    if problem not in _PATIENT_ID_MESSAGES:
        return []
    return [f"{_PATIENT_ID_MESSAGES[problem]}, so no dataset can be frozen. Set --patient-from."]
