"""The controls that a hospital has without the hub: opt-outs, pausing and credential rotation."""

import pytest
from click.testing import CliRunner

from federation.cli import main
from federation.protocol import FailureCode
from federation.worker.config import edit_config, load_config
from federation.worker.context import SiteContext
from federation.worker.credentials import (
    complete_pending_rotation,
    compute_secret_digests,
    generate_secrets,
)
from federation.worker.errors import JobError, RejectedError
from tests.federation.jobs.test_attempts import build_index_result
from tests.support import list_study_images, run_next_job_in_background

PATIENT_ID = "phantom-east-0003"


def run_command(worker, *arguments):
    home_option = ["--home", str(worker.site.data_directory)]
    return CliRunner().invoke(main, [*map(str, arguments), *home_option]).output


def reload_config(worker):
    data_directory = worker.site.data_directory
    worker.site = SiteContext.from_config(data_directory, load_config(data_directory))


@pytest.fixture
def opt_out_path(tmp_path):
    path = tmp_path / "opt-outs.txt"
    path.write_text("patient")
    return path


def test_opted_out_patient_is_excluded_from_counts_and_records(federation, opt_out_path):
    opt_out_path.write_text(f"{PATIENT_ID.upper()}\n")
    east_worker = federation.add_hospital(opt_outs=opt_out_path)
    federation.create_study(east_worker)
    counts = east_worker.hospital.inventory.counts
    assert (counts.images, counts.patients, counts.unmatched_rows) == (44, 11, 0)
    assert east_worker.hospital.images.count() == 44


def test_opt_out_matches_the_header_id_if_the_table_id_differs(federation, opt_out_path):
    opt_out_path.write_text(PATIENT_ID)
    east_worker = federation.add_hospital(opt_outs=opt_out_path)
    table_path = east_worker.image_directory / "labels.csv"
    table_path.write_text(table_path.read_text().replace(",phantom-east-", ",case-"))
    assert east_worker.index_images().patients == 11


def test_new_opt_out_applies_before_the_next_index_job(federation, api, opt_out_path):
    east_worker = federation.add_hospital()
    run = federation.launch_run(east_worker)
    opt_out_path.write_text("\n".join(f"phantom-east-{number:04}" for number in range(1, 14)))
    assert "12 of its 13 entries" in run_command(east_worker, "opt-out", opt_out_path)
    reload_config(east_worker)
    assert "east cannot find its images" in federation.complete_run(run).error
    study = run.dataset.study
    with run_next_job_in_background(east_worker):
        image_ids = [image["id"] for image in list_study_images(api, study)]
        previews = api.post(f"/api/v1/studies/{study.pk}/previews/", {"images": image_ids}).json()
    assert {preview["png"] for preview in previews} == {None}


def test_result_is_not_sent_if_the_opt_out_list_changed_during_the_job(federation, opt_out_path):
    east_worker = federation.add_hospital(opt_outs=opt_out_path)
    east_worker.send_heartbeat(starting=True)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    opt_out_path.write_text(PATIENT_ID)
    with pytest.raises(JobError, match="list has changed"):
        attempt.submit_result(build_index_result(48))
    assert not east_worker.hospital.egress_records.exists()


def test_only_failures_are_sent_while_the_opt_out_list_is_unreadable(federation, opt_out_path):
    east_worker = federation.add_hospital(opt_outs=opt_out_path)
    east_worker.send_heartbeat(starting=True)
    opt_out_path.unlink()
    for _ in range(3):
        east_worker.run_open_jobs()
    assert east_worker.hospital.jobs.get().failure_code == FailureCode.OPT_OUTS_UNREADABLE
    assert set(east_worker.hospital.egress_records.values_list("kind", flat=True)) == {"failure"}


def test_second_enrolment_preserves_the_opt_out_list(federation, api, opt_out_path):
    east_worker = federation.add_hospital(opt_outs=opt_out_path)
    token = api.post(f"/api/v1/hospitals/{east_worker.hospital.pk}/token/").json()["token"]
    worker_settings = east_worker.site.settings.model_copy(update={"opt_outs": None})
    assert (
        federation.enrol_worker("east", token, worker_settings).site.settings.opt_outs
        == opt_out_path
    )


def test_paused_worker_aborts_its_job_and_claims_no_other(federation, api):
    east_worker = federation.add_hospital()
    run = federation.launch_run(east_worker)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    run_command(east_worker, "pause")
    with pytest.raises(JobError, match="paused") as error_info:
        attempt.report_progress(1, 2)
    attempt.report_failure(error_info.value.cause)
    federation.advance_run(run)
    assert (run.state, east_worker.hospital.connection_status) == ("normalising", "paused")
    assert api.get(f"/api/v1/runs/{run.pk}/").json()["hospitals"]["east"]["state"] == "paused"
    run_command(east_worker, "resume")
    assert federation.complete_run(run).state == "completed"


def test_rotation_invalidates_the_old_credentials(federation):
    east_worker = federation.add_hospital()
    run_command(east_worker, "rotate")
    with pytest.raises(RejectedError, match="credential is invalid"):
        east_worker.send_heartbeat()
    reload_config(east_worker)
    assert east_worker.send_heartbeat().notifications == []


@pytest.mark.parametrize("is_applied_on_hub", [False, True])
def test_interrupted_rotation_is_completed_later(federation, is_applied_on_hub):
    east_worker = federation.add_hospital()
    new_secrets = generate_secrets()
    digests = compute_secret_digests(new_secrets)
    with edit_config(east_worker.site.data_directory) as config:
        config.pending_secrets = new_secrets
    if is_applied_on_hub:
        east_worker.site.egress.send_credential_digests(digests)
    config = complete_pending_rotation(east_worker.site.data_directory)
    assert (config.credential, config.pending_secrets) == (new_secrets.credential, None)
    assert east_worker.hospital.credential_digest == digests.credential_digest
