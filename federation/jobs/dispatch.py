"""Job operations that the hub initiates: create, notify the worker, withdraw and reopen."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from federation import protocol
from federation.hospitals import heartbeats
from federation.hospitals.broker_users import sync_broker_users
from federation.hospitals.models import Hospital
from federation.hospitals.revocations import get_revocation_version
from federation.jobs import consent
from federation.jobs.models import OPEN_STATES, Job, JobState
from federation.jobs.signals import images_changed
from federation.runtime.celery_app import send_task

MAX_JOBS_PER_HEARTBEAT = 200


def build_job(
    *,
    hospital: Hospital,
    request: protocol.JobRequest,
    inputs: Iterable[Path] = (),
    purpose: str = "",
    **fields: object,
) -> Job:
    """Return an unsaved job for `create_jobs`.

    `inputs` are the stored files, each named by its SHA-256, that `hospital` may download.
    """
    return Job(
        hospital=hospital,
        kind=request.kind,
        purpose=purpose or request.kind,
        request=request.model_dump(mode="json"),
        inputs={path.name: str(path.relative_to(settings.FILES_ROOT)) for path in inputs},
        **fields,
    )


def create_jobs(*unsaved_jobs: Job) -> None:
    for job in Job.objects.bulk_create(unsaved_jobs):
        if job.is_open:
            _notify_worker(job)


def withdraw_jobs(jobs: QuerySet[Job]) -> None:
    """Withdraw the open `jobs`. A worker stops a withdrawn job at its next lease renewal."""
    jobs.filter(state__in=OPEN_STATES).update(state=JobState.WITHDRAWN, ended_at=timezone.now())


def reopen_jobs(jobs: list[Job]) -> None:
    """Requeue `jobs` and reset their failure and crash counts."""
    Job.objects.filter(pk__in=[job.pk for job in jobs]).update(
        state=JobState.QUEUED,
        ended_at=None,
        completed_count=0,
        failure_count=0,
        crash_count=0,
        failure_code="",
    )
    for job in jobs:
        _notify_worker(job)


@transaction.atomic
def handle_heartbeat(
    *,
    hospital: Hospital,
    instance_id: str,
    message: protocol.HeartbeatRequest | protocol.BlockedHeartbeatRequest,
) -> protocol.HeartbeatResponse:
    """Record the heartbeat `message`, and return the queued or lease-expired jobs of `hospital`.

    A job therefore starts even if its Celery notification is lost. The heartbeat has no effect if
    the worker is a duplicate, or must first apply a newer report or exchange revocations.
    """
    hospital = Hospital.objects.select_for_update(no_key=True).get(pk=hospital.pk)
    build_response = partial(
        protocol.HeartbeatResponse, broker_url=settings.HUB.broker_url, notifications=[]
    )
    if heartbeats.reject_duplicate_worker(hospital, instance_id):
        return build_response(is_duplicate=True)
    if isinstance(message, protocol.BlockedHeartbeatRequest):
        heartbeats.record_blocked_heartbeat(hospital, instance_id, message.reason)
        return build_response()
    revocation_version = get_revocation_version()
    newer_report = heartbeats.get_newer_report(hospital, message)
    if newer_report or message.revocation_version != revocation_version:
        return build_response(
            newer_report=newer_report,
            report_revision=hospital.report_revision,
            revocation_version=revocation_version,
        )
    may_have_stale_index = bool(hospital.unconfirmed_since or hospital.block_reason)
    heartbeats.record_heartbeat(hospital, instance_id, message)
    if message.starting:
        # The previous worker process has exited, so its leases expire immediately.
        hospital.jobs.filter(state=JobState.RUNNING).update(lease_ends_at=timezone.now())
        transaction.on_commit(sync_broker_users)
    if message.starting or message.changed or may_have_stale_index:
        images_changed.send(sender=Hospital, hospital=hospital)
    return build_response(
        is_accepted=True,
        notifications=_list_claimable_jobs(hospital),
        acceptances=consent.list_acceptances(hospital),
        report_revision=hospital.report_revision,
        revocation_version=revocation_version,
    )


def _list_claimable_jobs(hospital: Hospital) -> list[protocol.JobNotification]:
    has_expired = Q(state=JobState.RUNNING, lease_ends_at__lte=timezone.now())
    jobs = hospital.jobs.filter(Q(state=JobState.QUEUED) | has_expired).order_by("created_at")
    rows = jobs.values_list("pk", "kind")[:MAX_JOBS_PER_HEARTBEAT]
    return [protocol.JobNotification(pk, protocol.JobType(kind)) for pk, kind in rows]


def _notify_worker(job: Job) -> None:
    task_name = protocol.JobType(job.kind).task_name
    queue = protocol.get_queue_name(job.hospital_id)
    job_id = str(job.pk)
    transaction.on_commit(partial(send_task, task_name, job_id, queue=queue, task_id=job_id))
