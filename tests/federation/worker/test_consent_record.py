"""The worker checks each job request against its local consent record."""

import json

import pytest

from federation.jobs.dispatch import build_job, create_jobs
from federation.protocol import IndexRequest, PreviewRequest
from federation.worker.errors import JobError
from studies.core.models import Participation
from studies.core.services import leave_study
from tests.federation.jobs.test_attempts import build_index_result


def run_job(worker, request, **fields):
    """Run `request` on `worker`, bypassing the hub's checks, and return the failure code."""
    job = build_job(hospital=worker.hospital, request=request, **fields)
    create_jobs(job)
    worker.run_open_jobs()
    job.refresh_from_db()
    return job.failure_code


def test_records_and_previews_need_an_accepted_study(federation):
    east_worker = federation.add_hospital()
    other_study = federation.create_study(east_worker, accepted=False)
    assert run_job(east_worker, IndexRequest(with_records=True, outcomes=[])) == "not_accepted"
    study = federation.create_study(east_worker)
    assert (
        run_job(east_worker, IndexRequest(with_records=True, outcomes=["density"]))
        == "not_accepted"
    )
    previews = PreviewRequest(images=[east_worker.hospital.images.first().pseudonym])
    assert run_job(east_worker, previews, study=other_study.pk) == "not_accepted"
    assert run_job(east_worker, previews) == "not_accepted"
    assert run_job(east_worker, previews, study=study.pk) == ""


def test_hub_cannot_widen_the_recorded_terms(federation):
    east_worker, north_worker = federation.add_hospital(), federation.add_hospital("north")
    study = federation.create_study(east_worker, test_only=[north_worker])
    Participation.objects.update(test_only=False, accepted_test_only=False)
    run = federation.launch_run(east_worker)
    east_worker.hospital.jobs.filter(run=run.pk).update(
        hospital=north_worker.hospital, study=study.pk
    )
    attempt = north_worker.create_attempt()
    attempt.claim_job()
    with pytest.raises(JobError, match="as test-only"):
        attempt.upload_file(b"weights")


def test_job_for_another_outcome_is_refused(federation):
    east_worker = federation.add_hospital()
    run = federation.launch_run(east_worker)
    path = east_worker.site.data_directory / "consent.json"
    path.write_text(path.read_text().replace('"birads"', '"density"'))
    assert "By its own record, east" in federation.complete_run(run).error


def test_revoked_acceptance_stops_a_claimed_job_before_its_result_is_sent(federation, users):
    east_worker = federation.add_hospital()
    study = federation.create_study(east_worker)
    east_worker.send_heartbeat(starting=True)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    leave_study(participation=study.participations.get(), actor=users.steward)
    east_worker.send_heartbeat()
    with pytest.raises(JobError, match="No accepted study"):
        attempt.submit_result(build_index_result(48))


def test_worker_without_a_record_stores_the_hubs_acceptances(federation):
    east_worker = federation.add_hospital()
    study = federation.create_study(east_worker)
    path = east_worker.site.data_directory / "consent.json"
    path.unlink()
    assert east_worker.send_heartbeat().is_accepted
    assert list(json.loads(path.read_text())["acceptances"].values()) == [
        {"study": study.pk, "outcome": "birads", "test_only": False}
    ]
