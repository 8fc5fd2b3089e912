"""Start, advance and stop runs.

All state is in the database, so `advance_run` may be called twice, late or not at all.
"""

import logging
import shutil
from collections import defaultdict

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from filelock import FileLock

from federation.common.logs import bind_log_context
from federation.jobs.dispatch import withdraw_jobs
from federation.jobs.models import Job, JobState
from federation.runtime.celery_app import send_task
from federation.runtime.locks import acquire_locks
from federation.web.updates import publish_update
from studies.runs.models import (
    WORKING_STATES,
    Phase,
    RoundTask,
    Run,
    RunParticipant,
    RunResult,
    RunState,
    get_run_directory,
)
from studies.runs.notifications import notify_run_ended
from studies.runs.orchestration import rounds
from studies.runs.orchestration.checkpoints import prune_checkpoints
from studies.runs.orchestration.dropouts import skip_overdue_tasks
from studies.runs.selectors import get_current_tasks

log = logging.getLogger(__name__)

ADVANCE_TASK_NAME = "hub.advance"
ADVANCE_LOCK_TIMEOUT_SECONDS = 600  # The lock owner may be aggregating a large model.


def lock_runs(runs: QuerySet[Run]) -> list[Run]:
    """Lock and return `runs`, in launch order. Call this before changing more than one run."""
    acquire_locks(scheduler=True)
    locked_runs = runs.select_for_update(of=["self"], no_key=True)
    return list(locked_runs.order_by("pk"))


def start_queued_runs() -> None:
    """Start runs in launch order, so that each hospital trains for one run at a time."""
    if not Run.objects.filter(state=RunState.QUEUED).exists():
        return
    with transaction.atomic():
        runs = lock_runs(Run.objects.filter(state__in=[RunState.QUEUED, *WORKING_STATES]))
        participants = RunParticipant.objects.filter(run__in=runs, trains=True, has_left=False)
        hospital_ids_by_run = defaultdict[int, set[int]](set)
        for run_id, hospital_id in participants.values_list("run", "hospital"):
            hospital_ids_by_run[run_id].add(hospital_id)
        reserved_ids: set[int] = set()
        for run in runs:
            if run.state in WORKING_STATES:
                reserved_ids |= hospital_ids_by_run[run.pk]
        for run in runs:
            hospital_ids = hospital_ids_by_run[run.pk]
            if run.state == RunState.QUEUED and reserved_ids.isdisjoint(hospital_ids):
                _start_run(run)
            reserved_ids |= hospital_ids


def _start_run(run: Run) -> None:
    if not run.resume_phase():
        run.transition_to(RunState.NORMALISING, started_at=timezone.now())
        rounds.start_round(run, Phase.STATISTICS)
        return
    run.participants.update(offline_since=None)
    tasks = get_current_tasks(run)
    rounds.requeue_tasks([task for task in tasks if task.job.state != JobState.DONE])
    request_advance(run)
    publish_update(run.topic)


def request_advance(run: Run) -> None:
    """Enqueue a Celery task that calls `advance_run` for `run` after the transaction commits."""
    transaction.on_commit(lambda: send_task(ADVANCE_TASK_NAME, run.pk))


def advance_run(run_id: int, *, blocking: bool = True) -> None:
    """Finish the current round of `run_id` if its tasks have ended; delete obsolete files.

    A file lock admits one process per run. Without `blocking`, a held lock raises `Timeout`.
    """
    run_directory = get_run_directory(run_id)
    run_directory.mkdir(parents=True, exist_ok=True)
    timeout = ADVANCE_LOCK_TIMEOUT_SECONDS if blocking else 0
    with FileLock(run_directory / "advance.lock", timeout=timeout), bind_log_context(run=run_id):
        run = Run.objects.select_related("dataset").get(pk=run_id)
        round_number, tasks = run.round_number, get_current_tasks(run)
        if run.state in WORKING_STATES:
            if skip_overdue_tasks(run, tasks):
                tasks = get_current_tasks(run)
            _finish_round_if_ended(run, tasks)
        if tasks and (run.round_number != round_number or not run.is_active):
            for task in tasks:
                shutil.rmtree(task.job.upload_directory, ignore_errors=True)
            prune_checkpoints(run)


def _finish_round_if_ended(run: Run, round_tasks: list[RoundTask]) -> None:
    tasks = [task for task in round_tasks if not task.is_skipped]
    errors = [task.job.explanation for task in tasks if task.job.state == JobState.FAILED]
    if errors:
        _fail_run(run, " ".join(errors))
        return
    if any(task.job.state != JobState.DONE for task in tasks):
        return
    try:
        run_result = rounds.finish_round(run, round_tasks[0].round, tasks)
    except InterruptedError:  # The run was paused or cancelled during a long aggregation.
        return
    except ValueError as error:
        _fail_run(run, str(error))
        return
    if run_result:
        _complete_run(run, run_result, tasks)


@transaction.atomic
def _fail_run(run: Run, error: str) -> None:
    log.warning("The run has failed. %s", error)
    stop_run(run, RunState.FAILED, error=error)


@transaction.atomic
def _complete_run(run: Run, run_result: RunResult, test_tasks: list[RoundTask]) -> None:
    if stop_run(run, RunState.COMPLETED):
        run_result.save()
        tested_ids = [task.hospital_id for task in test_tasks]
        run.participants.exclude(hospital__in=tested_ids).update(test_key="")


def stop_run(run: Run, state: RunState, *, error: str = "") -> bool:
    """Pause or end `run` and release its hospitals. Completed rounds keep their checkpoints.

    Returns False if the transition to `state` is not allowed.
    """
    if not run.transition_to(state, error=error):
        return False
    withdraw_jobs(
        Job.objects.filter(round_task__run=run, round_task__round__number__gte=run.round_number)
    )
    if not run.is_active:
        notify_run_ended(run)
        request_advance(run)  # Deletes the uploads of the unfinished round.
    publish_update(run.topic)
    # An error here must not fail a request that has committed. The reconciler repeats the call.
    transaction.on_commit(start_queued_runs, robust=True)
    return True
