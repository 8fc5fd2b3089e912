"""Record a worker's heartbeat. A hospital has one current worker, identified by its instance id."""

from django.utils import timezone

from federation import protocol
from federation.audit.services import record_audit_event
from federation.hospitals.models import Hospital
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.web.updates import publish_update


def reject_duplicate_worker(hospital: Hospital, instance_id: str) -> bool:
    """Return whether `hospital` has a connected worker other than `instance_id`.

    If so, set `duplicate_seen_at`, and record an audit event for a new duplicate.
    """
    if hospital.is_current_worker(instance_id) or not hospital.is_connected:
        return False
    if not hospital.has_duplicate_worker:
        record_audit_event(None, "hospital.second_worker_refused", hospital)
    _update_hospital(hospital, duplicate_seen_at=timezone.now())
    return True


def get_newer_report(
    hospital: Hospital, message: protocol.HeartbeatRequest
) -> protocol.SettingsReport | None:
    """Return `hospital.last_report` if it supersedes the settings in `message`, else `None`."""
    is_newer = hospital.report_revision > message.report_revision
    # A report that was migrated from release 0.2.1 has no revision.
    is_unordered = message.restored and not hospital.report_revision
    if hospital.last_report and (is_newer or is_unordered):
        return protocol.SettingsReport.model_validate(hospital.last_report)
    return None


def record_heartbeat(
    hospital: Hospital, instance_id: str, message: protocol.HeartbeatRequest
) -> None:
    report = message.build_report().model_dump(mode="json")
    report_revision = max(hospital.report_revision, message.report_revision)
    if report != hospital.last_report or not hospital.report_revision:
        report_revision += 1
    if message.paused != hospital.is_paused:
        action = "hospital.paused" if message.paused else "hospital.resumed"
        record_audit_event(None, action, hospital)
    if hospital.worker_instance != instance_id:
        hospital.duplicate_seen_at = None
    _update_hospital(
        hospital,
        last_seen_at=timezone.now(),
        worker_instance=instance_id,
        duplicate_seen_at=hospital.duplicate_seen_at,
        is_paused=message.paused,
        block_reason="",
        unconfirmed_since=None,
        last_report=report,
        report_revision=report_revision,
        **message.policy.model_dump(),
    )


def record_blocked_heartbeat(
    hospital: Hospital, instance_id: str, reason: protocol.BlockReason
) -> None:
    if hospital.block_reason != reason:
        record_audit_event(None, "hospital.blocked", hospital, reason=reason)
    _update_hospital(
        hospital, last_seen_at=timezone.now(), worker_instance=instance_id, block_reason=reason
    )


def _update_hospital(hospital: Hospital, **fields: object) -> None:
    previous_state = hospital.connection_status, hospital.worker_warnings
    for name, value in fields.items():
        setattr(hospital, name, value)
    hospital.save(update_fields=fields)
    if (hospital.connection_status, hospital.worker_warnings) != previous_state:
        publish_update(HOSPITALS_TOPIC)
