"""The events that advance a run: a job ends, the reconciler runs, or a hospital leaves."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Max
from django.utils import timezone
from filelock import Timeout

from federation.hospitals.models import Hospital, get_online_cutoff
from federation.jobs.models import OPEN_STATES, Job, JobState
from federation.runtime.celery_app import app, send_task
from federation.web.updates import publish_update
from studies.core.models import Study
from studies.runs.models import (
    ACTIVE_STATES,
    WORKING_STATES,
    Mode,
    RoundTask,
    Run,
    RunState,
    get_run_topic,
)
from studies.runs.orchestration.dropouts import skip_tasks, update_offline_times
from studies.runs.orchestration.scheduler import (
    ADVANCE_TASK_NAME,
    advance_run,
    lock_runs,
    request_advance,
    start_queued_runs,
    stop_run,
)

log = logging.getLogger(__name__)

# The time allowed for the Celery task to advance a run before the reconciler advances it.
GRACE_PERIOD = timedelta(seconds=3)

app.task(advance_run, name=ADVANCE_TASK_NAME)


def handle_job_change(job: Job) -> None:
    run_id = job.run or job.round_task.run_id
    if not job.is_open:
        transaction.on_commit(lambda: _advance_run_if_round_ended(job, run_id), robust=True)
    publish_update(get_run_topic(run_id))


def _advance_run_if_round_ended(ended_job: Job, run_id: int) -> None:
    """Request an advance of run `run_id` if `ended_job` has ended its round.

    This is called after the commit, so that one of two concurrent final results reads the other.
    """
    pending_jobs = Job.objects.filter(
        run=run_id,
        state__in=OPEN_STATES,
        round_task__isnull=False,
        hospital__last_seen_at__gt=get_online_cutoff(),
        hospital__is_paused=False,
    )
    if ended_job.state == JobState.FAILED or not pending_jobs.exists():
        send_task(ADVANCE_TASK_NAME, run_id)


def advance_overdue_runs() -> None:
    """Advance each working run whose latest result is older than `GRACE_PERIOD`."""
    start_queued_runs()
    update_offline_times()
    current_tasks = RoundTask.objects.filter(
        round__run__state__in=WORKING_STATES, round__number=F("round__run__round_number")
    )
    runs = current_tasks.values("run").annotate(last_ended_at=Max("job__ended_at"))
    overdue_runs = runs.filter(last_ended_at__lt=timezone.now() - GRACE_PERIOD)
    for run_id in overdue_runs.values_list("run", flat=True):
        try:
            advance_run(run_id, blocking=False)
        except Timeout:
            continue
        except Exception:
            log.exception("Run %s could not advance; it will be retried.", run_id)


def handle_hospital_left(study: Study, hospital: Hospital, **kwargs: object) -> None:
    """Stop every run of `study` from using `hospital`, or its images at a repository."""
    runs = Run.objects.filter(dataset__study=study, dataset__partitions__hospital=hospital)
    for run in lock_runs(runs.filter(state__in=ACTIVE_STATES)):
        error = f"{hospital} has left this study. Freeze a version without it, and launch again."
        _remove_hospital(run, hospital, error=error)


def handle_training_ended(study: Study, hospital: Hospital, **kwargs: object) -> None:
    """Stop every run of `study` from training at `hospital`, or on its images at a repository."""
    runs = Run.objects.filter(dataset__study=study, dataset__partitions__hospital=hospital)
    for run in lock_runs(runs.filter(state__in=ACTIVE_STATES).exclude(state=RunState.TESTING)):
        is_training = run.participants.filter(hospital=hospital, trains=True).exists()
        if is_training or _trains_on_exported_images(run, hospital):
            error = f"{hospital} is now test-only. Freeze a new version, and launch again."
            _remove_hospital(run, hospital, error=error)


def _remove_hospital(run: Run, hospital: Hospital, *, error: str) -> None:
    """Continue the locked `run` without `hospital` if possible, or fail it with `error`."""
    if _requires_hospital(run, hospital):
        stop_run(run, RunState.FAILED, error=error)
        return
    run.participants.filter(hospital=hospital).update(has_left=True)
    skip_tasks(run, list(run.tasks.filter(round__number=run.round_number, hospital=hospital)))
    request_advance(run)


def _trains_on_exported_images(run: Run, hospital: Hospital) -> bool:
    training_partitions = run.dataset.partitions.filter(hospital=hospital, test_only=False)
    return run.mode == Mode.CENTRALISED and training_partitions.exists()


def _requires_hospital(run: Run, hospital: Hospital) -> bool:
    if _trains_on_exported_images(run, hospital):
        return True
    training_participants = run.participants.filter(trains=True, has_left=False)
    if not training_participants.filter(hospital=hospital).exists():
        return False
    return not run.quorum or training_participants.exclude(hospital=hospital).count() < run.quorum
