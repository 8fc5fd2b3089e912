"""A paused worker, or a worker with an invalid file, sends only a status code."""

import json

import pytest
from django.test import Client

from federation.hospitals.members import appoint_member
from federation.hospitals.models import Hospital
from federation.worker.errors import JobError
from tests.federation.jobs.test_attempts import build_index_result
from tests.federation.restore_support import copy_worker
from tests.federation.worker.test_consent import run_command
from tests.harness.processes import BackgroundProcess
from tests.harness.waiting import wait_until


@pytest.fixture
def east_worker(federation, tmp_path):
    opt_out_path = tmp_path / "east" / "home" / "opt-outs.txt"
    opt_out_path.parent.mkdir(parents=True)
    opt_out_path.write_text("phantom-east-0003")
    return federation.add_hospital(opt_outs=opt_out_path)


def run_outbound_commands(worker, directory):
    """Return the output of each command of `worker` that sends data outside a job."""
    decisions_path = directory / "decisions.csv"
    decisions_path.write_text("id,decision,reason,corrected_birads\n")
    return [
        run_command(worker, "export", directory / "bundles"),
        run_command(worker, "worklist", "write", directory / "new.csv", "--clinician", "clinician"),
        run_command(worker, "worklist", "read", decisions_path, "--clinician", "clinician"),
    ]


def test_paused_worker_exports_nothing_and_makes_no_worklist_call(
    federation, users, east_worker, tmp_path
):
    federation.create_study(east_worker)
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    log_path = east_worker.site.data_directory / "sent.csv"
    expected_log = log_path.read_text()
    run_command(east_worker, "pause")
    assert all("is paused" in output for output in run_outbound_commands(east_worker, tmp_path))
    assert (log_path.read_text(), (tmp_path / "bundles").exists()) == (expected_log, False)


@pytest.mark.parametrize(
    ("name", "expected_reason", "expected_text"),
    [
        ("site.json", "settings_invalid", "its settings are invalid"),
        ("pseudonym.key", "key_invalid", "its pseudonym key"),
        ("opt-outs.txt", "opt_outs_invalid", "its opt-out list"),
        ("consent.json", "consent_record_invalid", "its record of accepted studies"),
    ],
)
def test_unreadable_file_blocks_the_worker_until_it_is_fixed(
    federation, users, api, east_worker, tmp_path, name, expected_reason, expected_text
):
    run = federation.launch_run(east_worker, rounds=1)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    egress_count = east_worker.hospital.egress_records.count()
    path = east_worker.site.data_directory / name
    moved_path = path.rename(tmp_path / name)
    path.mkdir()

    with pytest.raises(JobError) as error_info:
        attempt.submit_result(build_index_result(48))
    attempt.report_failure(error_info.value.cause)
    assert east_worker.send_heartbeat().notifications == []
    assert all("Error" in output for output in run_outbound_commands(east_worker, tmp_path))
    assert east_worker.hospital.egress_records.count() == egress_count + 1

    hospital = api.get(f"/api/v1/hospitals/{east_worker.hospital.pk}/").json()
    assert (hospital["presence"], hospital["block_reason"]) == ("blocked", expected_reason)
    assert expected_text in hospital["warnings"][0]
    browser = Client(SERVER_NAME="localhost")
    browser.force_login(users.coordinator)
    assert expected_text in browser.get(east_worker.hospital.get_absolute_url()).text

    path.rmdir()
    moved_path.rename(path)
    assert federation.complete_run(run).state == "completed"
    assert api.get(f"/api/v1/hospitals/{east_worker.hospital.pk}/").json()["block_reason"] is None


def test_result_is_not_sent_under_settings_that_have_changed(east_worker):
    east_worker.send_heartbeat(starting=True)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    path = east_worker.site.data_directory / "site.json"
    config = json.loads(path.read_text())
    config["choices"]["min_patients"] = 20
    path.write_text(json.dumps(config))
    with pytest.raises(JobError, match="settings have changed"):
        attempt.submit_result(build_index_result(48))


def test_worker_process_waits_as_a_duplicate_and_tolerates_invalid_settings(east_worker, tmp_path):
    east_worker.send_heartbeat()
    data_directory = copy_worker(east_worker, tmp_path / "copy").site.data_directory
    path = data_directory / "site.json"
    content = path.read_text()

    def is_duplicate_rejected():
        east_worker.send_heartbeat()
        return east_worker.hospital.has_duplicate_worker

    arguments = ["worker", "--threads", 1, "--home", data_directory]
    with BackgroundProcess(tmp_path / "worker.log", *arguments) as process:
        wait_until(is_duplicate_rejected, 120)
        process.wait_for_output("Another worker of east")
        path.write_text(content.replace('"cleaned"', '"Off"'))
        process.wait_for_output("Nothing is sent")
        Hospital.objects.update(last_seen_at=None)
        wait_until(lambda: east_worker.hospital.connection_status == "blocked")
        path.write_text(content)
        wait_until(lambda: east_worker.hospital.jobs.filter(state="done").exists(), 60)
        assert east_worker.hospital.connection_status == "online"
