"""Track hospitals that are offline during a run, and skip their tasks after the deadline."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from federation.audit.services import record_audit_event
from federation.jobs.dispatch import withdraw_jobs
from federation.jobs.models import Job, JobState
from federation.web.updates import publish_update
from studies.runs.models import WORKING_STATES, RoundTask, Run, RunParticipant, get_run_topic


def update_offline_times() -> None:
    """Set `offline_since` to the time of detection, so that an outage of the hub does not count."""
    participants = RunParticipant.objects.filter(run__state__in=WORKING_STATES)
    for participant in participants.select_related("hospital").defer("counts"):
        is_online = participant.hospital.is_online
        if is_online != (participant.offline_since is None):
            offline_since = None if is_online else timezone.now()
            RunParticipant.objects.filter(pk=participant.pk).update(offline_since=offline_since)
            publish_update(get_run_topic(participant.run_id))


def skip_overdue_tasks(run: Run, tasks: list[RoundTask]) -> bool:
    """Skip the open `tasks` if all are past the deadline and a quorum of the others is done.

    Returns whether any task was skipped.
    """
    if run.deadline_minutes is None:
        return False
    cutoff = timezone.now() - timedelta(minutes=run.deadline_minutes)
    participants = {item.hospital_id: item for item in run.participants.defer("counts")}
    open_tasks = [task for task in tasks if task.job.is_open]
    completed_tasks = [
        task
        for task in tasks
        if task.job.state == JobState.DONE and participants[task.hospital_id].trains
    ]

    def is_overdue(task: RoundTask) -> bool:
        offline_since = participants[task.hospital_id].offline_since
        return bool(offline_since and offline_since <= cutoff and not task.hospital.is_online)

    has_quorum = len(completed_tasks) >= (run.quorum or 1)
    if not (open_tasks and has_quorum and all(map(is_overdue, open_tasks))):
        return False
    with transaction.atomic():
        skip_tasks(run, open_tasks)
    return True


def skip_tasks(run: Run, tasks: list[RoundTask]) -> None:
    """Withdraw the jobs of `tasks`. A task whose result has just arrived is not skipped."""
    withdraw_jobs(Job.objects.filter(round_task__in=tasks))
    for task in tasks:
        withdrawn_task = RoundTask.objects.filter(pk=task.pk, job__state=JobState.WITHDRAWN)
        if withdrawn_task.update(is_skipped=True):
            record_audit_event(
                None, "run.went_on_without", run, hospital=task.hospital_id, stage=run.round_number
            )
    publish_update(run.topic)
