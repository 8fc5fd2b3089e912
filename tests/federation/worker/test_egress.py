import csv

from click.testing import CliRunner

from federation.cli import main
from federation.hospitals.members import appoint_member


def run_command(worker, *arguments):
    home_option = ["--home", str(worker.site.data_directory)]
    result = CliRunner().invoke(main, [*map(str, arguments), *home_option])
    assert result.exit_code == 0, result.output
    return result.output


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_results_and_exports_are_recorded_in_the_egress_log(federation, tmp_path):
    east_worker = federation.add_hospital()
    east_worker.index_images()
    run_command(east_worker, "export", tmp_path / "bundles")
    rows = read_csv_rows(east_worker.site.data_directory / "sent.csv")
    assert list(rows[0]) == ["at", "kind", "what", "bytes", "job", "run"]
    assert [row["kind"] for row in rows] == ["index", "export"]
    assert rows[0]["what"] == "Counts over 48 images"


def test_review_decision_about_an_opted_out_patient_is_not_sent(federation, users, tmp_path):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker)
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    worklist_path = tmp_path / "worklist.csv"
    run_command(east_worker, "worklist", "write", worklist_path, "--clinician", "clinician")
    rows = read_csv_rows(worklist_path)
    opted_out_row = rows[0]
    other_row = next(row for row in rows if row["patient"] != opted_out_row["patient"])
    worklist_path.write_text(
        f"id,decision,reason,corrected_birads\n{opted_out_row['id']},keep,,\n"
        f"{other_row['id']},keep,,\n"
    )
    opt_out_path = tmp_path / "opt-outs.txt"
    opt_out_path.write_text(opted_out_row["patient"])
    run_command(east_worker, "opt-out", opt_out_path)

    output = run_command(east_worker, "worklist", "read", worklist_path, "--clinician", "clinician")

    assert "1 decisions recorded" in output
    assert opted_out_row["id"] in output
    log_rows = read_csv_rows(east_worker.site.data_directory / "sent.csv")
    assert [row["what"] for row in log_rows[-2:]] == [
        "A request for the worklist of clinician",
        "1 decision of clinician",
    ]
