"""Email notifications about runs."""

from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from federation.accounts.models import User
from federation.hospitals.models import Role
from federation.jobs.models import OPEN_STATES
from federation.mail.outbox import has_mail_server, queue_notifications
from federation.web.links import build_absolute_url
from studies.runs.models import WORKING_STATES, Run, RunParticipant, RunState

STALL_THRESHOLD = timedelta(minutes=5)


def get_coordinators(study_id: int) -> QuerySet[User]:
    return User.objects.filter(study_roles__study=study_id, study_roles__role="coordinator")


def notify_run_ended(run: Run) -> None:
    if not (has_mail_server() and run.is_announced) or run.state == RunState.CANCELLED:
        return
    status_text = "has completed" if run.state == RunState.COMPLETED else "has failed"
    subject = f"{run} of {run.dataset.study} {status_text}"
    queue_notifications(
        get_coordinators(run.study_id),
        event=f"run {run.pk} ended {run.ended_at}",
        subject=subject,
        body=f"{subject}. {run.error}\n\n{build_absolute_url('run', run.pk)}",
    )


def notify_stalled_runs() -> None:
    """Email the coordinators and the hospital's stewards, once per outage of a hospital."""
    if not has_mail_server():
        return
    has_open_task = Q(
        run__tasks__round__number=F("run__round_number"),
        run__tasks__hospital=F("hospital"),
        run__tasks__job__state__in=OPEN_STATES,
    )
    stalled_participants = RunParticipant.objects.filter(
        has_open_task,
        run__state__in=WORKING_STATES,
        offline_since__lt=timezone.now() - STALL_THRESHOLD,
    )
    for participant in stalled_participants.select_related("hospital", "run__dataset__study"):
        run, hospital = participant.run, participant.hospital
        subject = f"{run} of {run.dataset.study} is waiting for {hospital}"
        offline_since = f"{participant.offline_since:%d %b, %H:%M} UTC"
        body = f"{subject}, since {offline_since}. {hospital.unavailable_reason}\n\n"
        event = f"run {run.pk} waits for {hospital.pk} since {participant.offline_since}"
        stewards = User.objects.filter(
            hospital_roles__hospital=hospital, hospital_roles__role=Role.STEWARD
        )
        for recipients, url in (
            (get_coordinators(run.study_id), build_absolute_url("run", run.pk)),
            (stewards, build_absolute_url("hospital", hospital.pk)),
        ):
            queue_notifications(recipients, event=event, subject=subject, body=body + url)
