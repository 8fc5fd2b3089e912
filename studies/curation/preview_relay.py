"""Relay preview results from a worker's HTTP request to the user's, through Redis pub/sub.

Pixels are never stored, not even in Redis, so a change to a hospital's preview policy applies from
the next request.
"""

import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.utils import timezone
from redis import RedisError

from federation.common.errors import ConflictError
from federation.hospitals.models import Hospital
from federation.jobs.dispatch import build_job, create_jobs, withdraw_jobs
from federation.jobs.models import Job, JobState
from federation.protocol import JobType, PreviewRequest, PreviewResult
from federation.runtime.redis_client import get_redis_client

RESULT_TIMEOUT_SECONDS = 15
MAX_RESULT_BYTES = 24 * 1024 * 1024
JOB_RETENTION = timedelta(minutes=5)
CHANNEL_PREFIX = "hub:previews:"


def run_preview_jobs(
    job_requests: dict[Hospital, PreviewRequest],
    study_id: int | None,
    audit_request: Callable[[Hospital, PreviewRequest], None],
) -> dict[Hospital, PreviewResult]:
    """Create a job for each of `job_requests`; return the results received before the timeout.

    `audit_request` runs in the transaction that creates the jobs. A job with no result after
    `RESULT_TIMEOUT_SECONDS` is cancelled.
    """
    hospital_by_job = {uuid.uuid4(): hospital for hospital in job_requests}
    results: dict[Hospital, PreviewResult] = {}
    if not hospital_by_job:
        return results
    with suppress(RedisError), closing(get_redis_client().pubsub()) as pubsub:
        # Subscribe before creating the jobs: Redis drops a message that has no subscriber.
        pubsub.subscribe(*(f"{CHANNEL_PREFIX}{job_id}" for job_id in hospital_by_job))
        pubsub.get_message(timeout=RESULT_TIMEOUT_SECONDS)
        with transaction.atomic():
            jobs = (
                build_job(pk=pk, hospital=hospital, request=job_requests[hospital], study=study_id)
                for pk, hospital in hospital_by_job.items()
            )
            create_jobs(*jobs)
            for hospital, job_request in job_requests.items():
                audit_request(hospital, job_request)
        # Return the connection to the bounded pool: the worker's request needs a connection too.
        connection.close()
        _collect_results(pubsub, hospital_by_job, results)
    unfinished_ids = [pk for pk, hospital in hospital_by_job.items() if hospital not in results]
    withdraw_jobs(Job.objects.filter(pk__in=unfinished_ids))
    return results


def handle_preview_result(job: Job, result: PreviewResult) -> None:
    body = result.model_dump_json()
    if len(body) > MAX_RESULT_BYTES:
        raise ConflictError(
            f"The preview result has {len(body)} bytes; the maximum is {MAX_RESULT_BYTES}."
        )
    transaction.on_commit(lambda: _publish_result(job, body))


def handle_preview_job_change(job: Job) -> None:
    """Publish an empty message if `job` has failed, so that the subscriber stops waiting."""
    if job.state == JobState.FAILED:
        transaction.on_commit(lambda: _publish_result(job, ""))


def delete_expired_jobs() -> None:
    """Delete preview jobs older than `JOB_RETENTION`. The audit trail records who viewed what."""
    Job.objects.filter(kind=JobType.PREVIEW, created_at__lt=timezone.now() - JOB_RETENTION).delete()


def _collect_results(
    pubsub: Any, hospital_by_job: dict[uuid.UUID, Hospital], results: dict[Hospital, PreviewResult]
) -> None:
    """Add each result from `pubsub` to `results`, in place so that a `RedisError` loses none."""
    pending_jobs = dict(hospital_by_job)
    deadline = time.monotonic() + RESULT_TIMEOUT_SECONDS
    while pending_jobs:
        remaining_seconds = deadline - time.monotonic()
        if remaining_seconds <= 0:
            return
        message = pubsub.get_message(ignore_subscribe_messages=True, timeout=remaining_seconds)
        if not message:
            continue
        job_id = uuid.UUID(message["channel"].decode().removeprefix(CHANNEL_PREFIX))
        hospital = pending_jobs.pop(job_id, None)
        if hospital and message["data"]:
            results[hospital] = PreviewResult.model_validate_json(message["data"])


def _publish_result(job: Job, body: str) -> None:
    # If Redis is unavailable, the subscriber is disconnected too, and displays a retry message.
    with suppress(RedisError):
        get_redis_client().publish(f"{CHANNEL_PREFIX}{job.pk}", body)
