"""Job state transitions that a worker requests: claim, renew the lease, and end.

An attempt is identified by a random token. The token stays valid until another attempt claims the
job, even after the lease expires, so a hub outage wastes no work. Every transition is safe to
retry.
"""

import logging
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from federation import protocol
from federation.common.errors import ConflictError
from federation.common.logs import bind_log_context
from federation.common.tokens import compute_digest
from federation.hospitals.models import Hospital
from federation.jobs import registry
from federation.jobs.egress_log import record_egress
from federation.jobs.failure_codes import RETRYABLE_FAILURE_CODES
from federation.jobs.models import Job, JobState
from federation.runtime.locks import acquire_locks

log = logging.getLogger(__name__)

MAX_FAILURES = 3
MAX_CRASHES = 10
LEASE_DURATION = timedelta(seconds=protocol.LEASE_SECONDS)


class StaleAttemptError(Exception):
    """The job has ended, or belongs to another attempt or another hospital."""


def claim_job(*, hospital: Hospital, pk: UUID, attempt: str) -> Job:
    """Lease job `pk` to the token `attempt`. Reclaiming an expired lease counts as a crash."""
    with transaction.atomic():
        job = _find_job(hospital, pk, lock=True)
        if not job or not job.is_open:
            raise StaleAttemptError
        now = timezone.now()
        if job.state == JobState.RUNNING and job.attempt_digest != compute_digest(attempt):
            if job.lease_ends_at and job.lease_ends_at > now:
                raise StaleAttemptError
            job.crash_count += 1
        if job.crash_count < MAX_CRASHES:
            return _update_job(
                job,
                state=JobState.RUNNING,
                attempt_digest=compute_digest(attempt),
                lease_ends_at=now + LEASE_DURATION,
                crash_count=job.crash_count,
                completed_count=0,
            )
        _update_job(
            job, state=JobState.FAILED, failure_code=protocol.FailureCode.KEPT_DYING, ended_at=now
        )
    # Raised outside the transaction, so that the failed state is committed.
    raise StaleAttemptError


def get_claimed_job(*, hospital: Hospital, pk: UUID, attempt: str, lock: bool = False) -> Job:
    """Return job `pk` if it is running under `attempt`; otherwise raise `StaleAttemptError`."""
    return _require_claim(_find_job(hospital, pk, lock=lock), attempt)


@transaction.atomic
def renew_lease(*, hospital: Hospital, pk: UUID, attempt: str, progress: protocol.Progress) -> None:
    job = get_claimed_job(hospital=hospital, pk=pk, attempt=attempt, lock=True)
    _update_job(
        job,
        lease_ends_at=timezone.now() + LEASE_DURATION,
        completed_count=progress.completed_count,
        total_count=progress.total_count,
    )


def end_attempt(
    message: protocol.JobResult | protocol.Failure,
    byte_count: int,
    *,
    hospital: Hospital,
    pk: UUID,
    attempt: str,
) -> None:
    """Record `message` in the egress log, then apply it to job `pk` as a result or a failure."""
    with transaction.atomic():
        if isinstance(message, protocol.IndexResult):
            acquire_locks(hospitals=[hospital.pk])
        job = _find_job(hospital, pk, lock=True)
        record_egress(hospital, message, byte_count, job)
        try:
            job = _require_claim(job, attempt)
            if isinstance(message, protocol.Failure):
                record_failure(job, message.code)
            else:
                _complete_job(job, message)
            return
        except (ConflictError, StaleAttemptError) as error:
            rejection = error
    # Raised outside the transaction, so that the egress record is committed.
    raise rejection


def record_failure(job: Job, failure_code: protocol.FailureCode) -> None:
    """Requeue `job` if `failure_code` is retryable and retries remain; otherwise mark it failed.

    The caller must hold the row lock. A worker shutdown requeues `job` and consumes no retry. The
    next heartbeat response lists a requeued job.
    """
    if failure_code == protocol.FailureCode.STOPPED:
        _update_job(job, state=JobState.QUEUED, completed_count=0)
        return
    failure_count = job.failure_count + 1
    if failure_code in RETRYABLE_FAILURE_CODES and failure_count < MAX_FAILURES:
        _update_job(job, state=JobState.QUEUED, failure_count=failure_count, completed_count=0)
    else:
        _update_job(
            job,
            state=JobState.FAILED,
            failure_count=failure_count,
            failure_code=failure_code,
            ended_at=timezone.now(),
        )


@transaction.atomic
def _complete_job(job: Job, result: protocol.JobResult) -> None:
    """Pass `result` to the handler of `job` and mark `job` done. The caller holds the row lock."""
    if result.kind != job.kind:
        raise ConflictError(f"result.kind is {result.kind}; expected the job's kind, {job.kind}.")
    registry.handlers[job.purpose].on_result(job, result)
    _update_job(job, state=JobState.DONE, completed_count=job.total_count, ended_at=timezone.now())


def _find_job(hospital: Hospital, pk: UUID, *, lock: bool = False) -> Job | None:
    """Return job `pk` if it belongs to `hospital`.

    The query filters on `pk` alone, because Django compiles it to SQL in half the time.
    """
    # A job's row is last in the lock order.
    jobs = Job.objects.select_for_update() if lock else Job.objects
    job = next(iter(jobs.filter(pk=pk)), None)
    if not job or job.hospital_id != hospital.pk:
        return None
    job.hospital = hospital
    return job


def _require_claim(job: Job | None, attempt: str) -> Job:
    if not job or job.state != JobState.RUNNING or job.attempt_digest != compute_digest(attempt):
        raise StaleAttemptError
    return job


def _update_job(job: Job, **fields: Any) -> Job:
    """Save `fields` on `job` and call its handler's `on_change`. The caller holds the row lock."""
    for name, value in fields.items():
        setattr(job, name, value)
    job.save(update_fields=fields)
    registry.handlers[job.purpose].on_change(job)
    has_attempt_ended = "state" in fields and fields["state"] != JobState.RUNNING
    if has_attempt_ended and job.kind != protocol.JobType.PREVIEW:
        with bind_log_context(run=job.run, job=job.pk, hospital=job.hospital_id):
            log.info("The %s job is %s. %s", job.kind, job.state, job.failure_code)
    return job
