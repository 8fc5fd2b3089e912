import hashlib

import httpx2
import pytest
from django.conf import settings

from federation import protocol
from federation.jobs.models import Job
from federation.worker.config import build_worker_policy
from federation.worker.errors import RejectedError


def post_to_hub(path, *, version=protocol.VERSION, credential="", **options):
    headers = {protocol.VERSION_HEADER: str(version)}
    if credential:
        headers["Authorization"] = f"Bearer {credential}"
    return httpx2.post(f"{settings.HUB.url}{path}", headers=headers, trust_env=False, **options)


@pytest.mark.parametrize(
    ("version", "expected_side"), [(0, "at this hospital"), (99, "on the hub")]
)
def test_protocol_mismatch_error_names_side_to_upgrade(users, version, expected_side):
    response = post_to_hub("/worker/check-in", version=version)
    assert response.status_code == 426
    assert response.text.endswith(f"Upgrade mammofed {expected_side}.")


@pytest.mark.parametrize("credential", ["", "wrong"])
def test_invalid_credential_returns_401(federation, credential):
    federation.add_hospital()
    assert post_to_hub("/worker/check-in", credential=credential).status_code == 401


@pytest.mark.parametrize("path", ["/worker/enrol", "/sign-in/", "/api/v1/studies/"])
def test_oversized_body_returns_413(users, path):
    assert post_to_hub(path, content=b"x" * (1024 * 1024 + 1)).status_code == 413


def test_unknown_message_field_returns_422(federation):
    east_worker = federation.add_hospital()
    message = {
        "policy": build_worker_policy(
            east_worker.site.data_directory, east_worker.site.settings
        ).model_dump(),
        "starting": False,
        "path": "/mnt",
    }
    response = post_to_hub(
        "/worker/check-in", credential=east_worker.config.credential, json=message
    )
    assert response.status_code == 422
    assert "/mnt" not in response.text


@pytest.fixture
def claimed_train_job(federation):
    east_worker = federation.add_hospital()
    federation.advance_run(federation.launch_run(east_worker))
    attempt = east_worker.create_attempt()
    return attempt, attempt.claim_job()


def test_job_can_download_only_its_input_files(claimed_train_job):
    attempt, job_request = claimed_train_job
    assert (
        hashlib.sha256(attempt.fetch_file(job_request.model).read_bytes()).hexdigest()
        == job_request.model
    )
    with pytest.raises(RejectedError, match="not among"):
        attempt.fetch_file("0" * 64)


def test_upload_over_limit_is_rejected_and_not_stored(claimed_train_job):
    attempt, _ = claimed_train_job
    job = Job.objects.get(pk=attempt.job_id)
    with pytest.raises(RejectedError, match="exceeds"):
        attempt.upload_file(b"x" * (job.upload_limit + 1))
    assert not list(job.upload_directory.glob("*"))


def test_result_must_reference_uploaded_weights(claimed_train_job):
    attempt, _ = claimed_train_job
    with pytest.raises(RejectedError, match="not uploaded"):
        attempt.submit_result(protocol.TrainResult(model="0" * 64, loss=1, validation=None))
