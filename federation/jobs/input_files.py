"""Verification of the stored files that a job's worker downloads."""

from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import transaction
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from federation.common.logs import bind_log_context
from federation.jobs import attempts
from federation.jobs.models import Job
from federation.jobs.worker_authentication import AttemptArguments, authenticate_attempt
from federation.protocol import Failure, FailureCode, JobType
from federation.web.database import run_database_write
from federation.web.stored_files import DamagedFileError, require_intact_files

# Hashing a larger checkpoint before each download would slow down every training round. The worker
# verifies it, and `attribute_failure` then finds the cause of a mismatch.
MAX_VERIFIED_TRAINING_INPUT_BYTES = 1024 * 1024


async def verify_download(job: Job, path: Path, request: Request) -> None:
    """Fail `job` and raise `StaleAttemptError` if its input `path` is missing or damaged."""
    with suppress(OSError):
        if job.kind == JobType.TRAIN and path.stat().st_size > MAX_VERIFIED_TRAINING_INPUT_BYTES:
            return
    if not await _are_files_intact(job, [path]):
        await run_database_write(_fail_job, request)
        raise attempts.StaleAttemptError


async def attribute_failure(failure: Failure, arguments: AttemptArguments) -> Failure:
    """Return `failure`, or a hub failure if the worker rejected a damaged stored file."""
    if failure.code != FailureCode.REFUSED:
        return failure
    with suppress(attempts.StaleAttemptError):
        job = await run_database_write(attempts.get_claimed_job, **arguments)
        paths = [settings.FILES_ROOT / relative_path for relative_path in job.inputs.values()]
        if not await _are_files_intact(job, paths):
            return Failure(code=FailureCode.HUB_FILE_DAMAGED)
    return failure


async def _are_files_intact(job: Job, paths: list[Path]) -> bool:
    try:
        with bind_log_context(run=job.run, job=job.pk):
            await run_in_threadpool(require_intact_files, *paths)
    except DamagedFileError:
        return False
    return True


@transaction.atomic
def _fail_job(request: Request) -> None:
    job = attempts.get_claimed_job(**authenticate_attempt(request), lock=True)
    attempts.record_failure(job, FailureCode.HUB_FILE_DAMAGED)
