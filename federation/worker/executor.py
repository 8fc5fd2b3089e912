"""Execute jobs, and report each result or failure to the hub."""

import errno
import logging
import sqlite3
import threading
from collections.abc import Callable
from typing import Any
from uuid import UUID

import torch

from federation.common.logs import bind_log_context
from federation.protocol import FailureCode, JobRequest, JobResult, JobType
from federation.worker.attempt import Attempt
from federation.worker.context import SiteContext
from federation.worker.errors import (
    JobError,
    RejectedError,
    StaleAttemptError,
    UnknownWorkerError,
    UnreachableError,
)
from federation.worker.handlers import indexing, previews
from federation.worker.handlers.evaluate import handle_test_job, handle_validate_job
from federation.worker.handlers.infer import handle_infer_job
from federation.worker.handlers.train import handle_statistics_job, handle_train_job
from federation.worker.privacy import opt_outs
from federation.worker.store.database import Store
from training.trainers.base import DivergenceError

log = logging.getLogger(__name__)

JOB_HANDLERS: dict[JobType, Callable[[Any, Attempt, Store], JobResult]] = {
    JobType.INDEX: indexing.handle_index_job,
    JobType.PREVIEW: previews.handle_preview_job,
    JobType.STATISTICS: handle_statistics_job,
    JobType.TRAIN: handle_train_job,
    JobType.VALIDATE: handle_validate_job,
    JobType.TEST: handle_test_job,
    JobType.INFER: handle_infer_job,
}


class SerialJobExecutor:
    """Runs jobs one at a time in submission order, on at most one thread of the pool.

    If the executor is busy, `submit_job` only queues the job for the running thread, so that queued
    training jobs never occupy the thread that previews need.
    """

    def __init__(self, run_job: Callable[[UUID], None]) -> None:
        self._run_job = run_job
        self._lock = threading.Lock()
        self._queued_job_ids: dict[UUID, None] = {}
        self._current_job_id: UUID | None = None
        self.is_busy = False

    def submit_job(self, job_id: UUID) -> None:
        with self._lock:
            self._queued_job_ids[job_id] = None
            if self.is_busy:
                return
            self.is_busy = True
        while next_job_id := self._pop_job_id():
            try:
                self._run_job(next_job_id)
            except Exception:
                log.exception("Job %s could not be attempted.", next_job_id)

    def has_job(self, job_id: UUID) -> bool:
        return job_id == self._current_job_id or job_id in self._queued_job_ids

    def _pop_job_id(self) -> UUID | None:
        with self._lock:
            job_id = self._current_job_id = next(iter(self._queued_job_ids), None)
            if job_id:
                del self._queued_job_ids[job_id]
            self.is_busy = job_id is not None
            return job_id


def attempt_job(site: SiteContext, job_id: UUID) -> None:
    if site.stop_event.is_set():
        return
    attempt = Attempt(site, job_id)
    try:
        attempt.require_consent()
    except JobError as error:
        log.debug("Job %s stays queued: %s", job_id, error)
        return
    try:
        request = attempt.claim_job()
        with attempt.hold_lease(), bind_log_context(run=attempt.run_id, job=job_id):
            _execute_job(request, attempt)
    except StaleAttemptError:
        log.debug("Job %s has ended or belongs to another attempt.", job_id)
    except (UnreachableError, RejectedError) as error:
        log.warning("Job %s will be retried later: %s", job_id, error)


def _execute_job(request: JobRequest, attempt: Attempt) -> None:
    try:
        attempt.require_consent()
        with Store(attempt.site.data_directory) as store:
            opt_outs.apply_opt_outs(attempt.site.data_directory, attempt.site.settings, store)
            result = JOB_HANDLERS[request.kind](request, attempt, store)
        attempt.submit_result(result)
        log.info("The %s job is done.", request.kind)
    except StaleAttemptError, UnreachableError, UnknownWorkerError:
        raise
    except RejectedError as error:
        log.warning("The %s job was refused: %s", request.kind, error)
        attempt.report_failure(FailureCode.REFUSED)
    except opt_outs.OptOutListError as error:
        log.warning("The %s job ended: %s", request.kind, error)
        attempt.report_failure(FailureCode.OPT_OUTS_UNREADABLE)
    except DivergenceError as error:
        log.warning("The %s job ended: %s", request.kind, error)
        attempt.report_failure(FailureCode.DIVERGED)
    except JobError as error:
        log.warning("The %s job ended: %s", request.kind, error)
        attempt.report_failure(error.cause)
    except Exception as error:
        log.exception("The %s job failed.", request.kind)
        attempt.report_failure(_classify_error(error))


def _classify_error(error: Exception) -> FailureCode:
    # On a CPU, torch reports a failed allocation as a plain RuntimeError.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        return FailureCode.OUT_OF_MEMORY
    if getattr(error, "errno", None) == errno.ENOSPC:
        return FailureCode.DISK_FULL
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return FailureCode.DISK_FULL
    return FailureCode.UNEXPECTED
