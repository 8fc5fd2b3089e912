import json
from datetime import timedelta

import pytest
from django.utils import timezone

from federation.jobs import attempts
from federation.jobs.models import Job
from federation.protocol import FailureCode, IndexCounts, IndexResult, PreviewResult, get_queue_name
from federation.runtime.redis_client import get_redis_client
from federation.worker.attempt import Attempt
from federation.worker.errors import RejectedError, StaleAttemptError

EXPIRED_TIME = timezone.now() - timedelta(hours=1)


def build_index_result(image_count):
    counts = IndexCounts(
        image_count=image_count,
        patient_count=1,
        labels={},
        reasons={},
        unreadable={},
        unmatched_row_count=0,
        patient_problem=None,
    )
    return IndexResult(counts=counts, records=None)


@pytest.fixture
def east_worker(federation):
    """Return a worker whose first index job is queued."""
    worker = federation.add_hospital()
    worker.send_heartbeat(starting=True)
    return worker


def get_queued_task_arguments(worker):
    messages = get_redis_client().lrange(get_queue_name(worker.hospital.pk), 0, -1)
    return [json.loads(message)["headers"]["argsrepr"] for message in messages]


def test_job_notification_contains_only_job_id(east_worker):
    assert get_queued_task_arguments(east_worker) == [repr([str(Job.objects.get().pk)])]


def test_leased_job_cannot_be_claimed_by_another_attempt(east_worker):
    first = east_worker.create_attempt()
    job_request = first.claim_job()
    with pytest.raises(StaleAttemptError):
        east_worker.create_attempt().claim_job()
    assert first.claim_job() == job_request  # A retry after a lost response.


def test_result_is_accepted_after_lease_expiry_unless_reclaimed(east_worker):
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    Job.objects.update(lease_ends_at=EXPIRED_TIME)
    attempt.submit_result(build_index_result(7))
    assert east_worker.hospital.inventory.counts.images == 7


def test_only_latest_attempt_result_is_accepted_exactly_once(east_worker):
    first, second = east_worker.create_attempt(), east_worker.create_attempt()
    first.claim_job()
    Job.objects.update(lease_ends_at=EXPIRED_TIME)
    second.claim_job()
    with pytest.raises(StaleAttemptError):
        first.submit_result(build_index_result(1))
    second.submit_result(build_index_result(2))
    with pytest.raises(StaleAttemptError):
        second.submit_result(build_index_result(3))
    assert east_worker.hospital.inventory.counts.images == 2


def test_result_with_mismatched_job_type_is_rejected(east_worker):
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    with pytest.raises(RejectedError, match="kind is preview; expected"):
        attempt.submit_result(PreviewResult(pngs={}, withheld={}))


def test_hospital_cannot_claim_another_hospitals_job(east_worker, federation):
    with pytest.raises(StaleAttemptError):
        Attempt(federation.add_hospital("north").site, Job.objects.get().pk).claim_job()
    assert Job.objects.get().state == "queued"


@pytest.mark.parametrize(
    ("failure_code", "attempt_count"),
    [(FailureCode.UNEXPECTED, attempts.MAX_FAILURES), (FailureCode.IMAGES_GONE, 1)],
)
def test_only_retryable_failures_are_retried_up_to_limit(east_worker, failure_code, attempt_count):
    for _ in range(attempt_count):
        attempt = east_worker.create_attempt()
        attempt.claim_job()
        attempt.report_failure(failure_code)
    job = Job.objects.get()
    assert (job.state, job.failure_count) == ("failed", attempt_count)
    assert "east" in job.explanation


def test_worker_shutdown_consumes_no_retries(east_worker):
    for _ in range(attempts.MAX_CRASHES + 1):
        attempt = east_worker.create_attempt()
        attempt.claim_job()
        attempt.report_failure(FailureCode.STOPPED)
    assert Job.objects.values_list("state", "failure_count", "crash_count").get() == (
        "queued",
        0,
        0,
    )


def test_job_fails_after_max_worker_crashes(east_worker):
    for _ in range(attempts.MAX_CRASHES):
        east_worker.create_attempt().claim_job()
        Job.objects.update(lease_ends_at=EXPIRED_TIME)
    with pytest.raises(StaleAttemptError):
        east_worker.create_attempt().claim_job()
    assert "died each time" in Job.objects.get().explanation


def test_worker_restart_expires_previous_lease(east_worker):
    job_request = east_worker.create_attempt().claim_job()
    east_worker.send_heartbeat(starting=True)
    assert east_worker.create_attempt().claim_job() == job_request


def test_heartbeat_response_lists_queued_and_expired_jobs(east_worker):
    expected_jobs = [(Job.objects.get().pk, "index")]
    assert east_worker.send_heartbeat().notifications == expected_jobs
    east_worker.create_attempt().claim_job()
    assert east_worker.send_heartbeat().notifications == []
    Job.objects.update(lease_ends_at=EXPIRED_TIME)
    assert east_worker.send_heartbeat().notifications == expected_jobs
