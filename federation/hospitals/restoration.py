"""The state of a restored hub until it has recovered the missing revocations from its workers."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from federation.hospitals.models import Hospital
from federation.protocol import HEARTBEAT_INTERVAL_SECONDS
from preprocessing.filesystem import path_exists

RESTORED_FILE = "restored"
GRACE_PERIOD = timedelta(seconds=3 * HEARTBEAT_INTERVAL_SECONDS)


def handle_restore_marker(**_: object) -> None:
    """If the restore marker file exists, flag every enrolled hospital and delete the file."""
    marker_path = settings.HUB.data_directory / RESTORED_FILE
    if path_exists(marker_path):
        Hospital.objects.exclude(credential_digest="").update(unconfirmed_since=timezone.now())
        marker_path.unlink()


def is_awaiting_revocations(hospital: Hospital) -> bool:
    """Return whether the jobs of `hospital` must wait for heartbeats after a restore.

    The jobs wait for a heartbeat from the worker of `hospital`, and up to `GRACE_PERIOD` for
    heartbeats from the other workers, whose records may show that `hospital` has left a study or
    been revoked.
    """
    if hospital.unconfirmed_since:
        return True
    now = timezone.now()
    return Hospital.objects.filter(unconfirmed_since__range=(now - GRACE_PERIOD, now)).exists()
