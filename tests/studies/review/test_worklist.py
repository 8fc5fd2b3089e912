import csv

import pytest
from click.testing import CliRunner

from federation.cli import main
from federation.hospitals.members import appoint_member
from preprocessing.labels.outcomes import OUTCOME_READERS
from studies.curation.models import Decision
from studies.review.leases import acquire_review_leases
from studies.review.selectors import get_pending_images


@pytest.fixture
def east_worker(federation, users):
    east_worker = federation.add_hospital(previews="off")
    federation.create_study(east_worker)
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    return east_worker


@pytest.fixture
def run_worklist(east_worker, tmp_path):
    def run_subcommand(subcommand, clinician="clinician"):
        arguments = [
            subcommand,
            tmp_path / "list.csv",
            "--clinician",
            clinician,
            "--home",
            east_worker.site.data_directory,
        ]
        return CliRunner().invoke(main, ["worklist", *map(str, arguments)]).output

    return run_subcommand


@pytest.fixture
def worklist_rows(run_worklist, tmp_path):
    run_worklist("write")
    with (tmp_path / "list.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def save_rows(worklist_rows, tmp_path):
    """Return a function that saves `worklist_rows` as Excel does in a European locale.

    The file has semicolon delimiters, a title row and title-case headers.
    """

    def write_csv():
        with (tmp_path / "list.csv").open("w", newline="") as file:
            header = [name.replace("_", " ").title() for name in worklist_rows[0]]
            lines = [["Reviewed in May"], [], header, *(row.values() for row in worklist_rows)]
            csv.writer(file, delimiter=";").writerows(lines)

    return write_csv


def test_worklist_lists_local_files_and_leases_their_images(east_worker, users, worklist_rows):
    assert len(worklist_rows) == get_pending_images(east_worker.hospital).count() > 2
    assert all(
        row["patient"] in row["file"] and row["accession"] and row["why"] for row in worklist_rows
    )
    assert all((east_worker.image_directory / row["file"]).is_file() for row in worklist_rows)
    assert acquire_review_leases(hospital=east_worker.hospital, clinician=users.steward) == []


def test_reading_a_worklist_is_idempotent(east_worker, run_worklist, worklist_rows, save_rows):
    worklist_rows[0].update(
        decision="Keep ",
        corrected_birads="BI-RADS 4a" if worklist_rows[0]["current_birads"] != "4" else "II",
    )
    worklist_rows[-1].update(decision="EXCLUDE", reason="Bad scan")
    save_rows()
    assert "2 decisions recorded, 0 known" in run_worklist("read")
    assert "0 decisions recorded, 2 known" in run_worklist("read")
    decisions = sorted(Decision.objects.values_list("action", "reason", "by__username"))
    assert decisions == [
        ("correct", "", "clinician"),
        ("exclude", "bad_scan", "clinician"),
        ("keep", "false_alarm", "clinician"),
    ]
    assert get_pending_images(east_worker.hospital).count() == len(worklist_rows) - 2


def test_invalid_rows_are_reported_and_no_decision_is_recorded(
    run_worklist, worklist_rows, save_rows
):
    worklist_rows[0].update(decision="keep")
    worklist_rows[1].update(decision="exclude")
    worklist_rows[2].update(decision="maybe")
    save_rows()
    output = run_worklist("read")
    assert "Line 5: decision 'exclude' requires one of these reasons: implant" in output
    assert "Line 6: the decision is 'maybe'" in output
    assert not Decision.objects.exists()


def test_writing_a_worklist_requires_a_clinician_and_never_overwrites_a_file(run_worklist):
    assert "coordinator is not an active clinician of east" in run_worklist("write", "coordinator")
    run_worklist("write")
    assert "may contain decisions" in run_worklist("write")


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_worklist_does_not_override_a_later_change_of_the_table(
    east_worker, run_worklist, worklist_rows, save_rows, has_fingerprint
):
    def relabel_table(birads):
        with east_worker.site.settings.labels.open(newline="") as file:
            rows = list(csv.DictReader(file))
        (column,) = filter(OUTCOME_READERS["birads"].matches_header, rows[0])
        with east_worker.site.settings.labels.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {column: birads} for row in rows)
        east_worker.index_images()

    first_row = worklist_rows[0]
    old_code = int(first_row["current_birads"])
    corrected_code, new_code = [code for code in (3, 4, 5) if code != old_code][:2]
    first_row.update(decision="keep", corrected_birads=corrected_code)
    if not has_fingerprint:
        for row in worklist_rows:
            del row["fingerprint"]
    save_rows()

    relabel_table(new_code)
    assert f"Write a new worklist for:\n  {first_row['id']}" in run_worklist("read")
    assert not Decision.objects.exists()

    relabel_table(old_code)
    assert "1 decisions recorded" in run_worklist("read")
    relabel_table(new_code)
    assert "Write a new worklist" in run_worklist("read")
    image = get_pending_images(east_worker.hospital).get(pseudonym=first_row["id"][-20:])
    assert (image.corrected_codes, image.label_disputes.count()) == ({}, 1)
