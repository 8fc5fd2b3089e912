from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from federation.protocol import DEFAULT_MIN_PATIENTS, HEARTBEAT_INTERVAL_SECONDS, BlockReason

COLOUR_COUNT = 8
MAX_CLOCK_SKEW = timedelta(seconds=1)


def get_online_cutoff() -> datetime:
    """Return the time after which a worker must have sent a heartbeat to count as online."""
    return timezone.now() - timedelta(seconds=3 * HEARTBEAT_INTERVAL_SECONDS)


def is_recent_heartbeat(seen_at: datetime | None) -> bool:
    """Return whether `seen_at` is after the online cutoff and not in the future.

    A future `seen_at` precedes a backward clock step, so its age is unknown.
    """
    return bool(seen_at and get_online_cutoff() < seen_at <= timezone.now() + MAX_CLOCK_SKEW)


class ConnectionStatus(models.TextChoices):
    AWAITING_ENROLMENT = "awaiting_enrolment", "Awaiting enrolment"
    ONLINE = "online", "Online"
    PAUSED = "paused", "Paused"
    BLOCKED = "blocked", "Blocked"
    OFFLINE = "offline", "Offline"
    REVOKED = "revoked", "Revoked"


UNAVAILABLE_REASONS = {
    ConnectionStatus.AWAITING_ENROLMENT: "{} has not enrolled. Its IT must use its token.",
    ConnectionStatus.PAUSED: "{} has paused its worker. Its IT ends that with `mammofed resume`.",
    ConnectionStatus.OFFLINE: "{} is offline. Ask its IT to start `mammofed worker`.",
    ConnectionStatus.REVOKED: "{} is revoked. It needs a new token.",
}
BLOCK_EXPLANATIONS: dict[str, str] = {
    BlockReason.SETTINGS_INVALID: (
        "{} sends nothing, because its settings are invalid or unreadable. "
        "Its IT must fix `site.json`; the worker's log says what is wrong."
    ),
    BlockReason.KEY_INVALID: (
        "{} sends nothing, because its pseudonym key is missing or damaged. "
        "Its IT must restore `pseudonym.key` from a backup."
    ),
    BlockReason.OPT_OUTS_INVALID: (
        "{} sends nothing, because its opt-out list is invalid or unreadable. "
        "Its IT must fix the list; the worker's log says what is wrong."
    ),
    BlockReason.CONSENT_RECORD_INVALID: (
        "{} sends nothing, because it cannot read or write its record of accepted studies. "
        "Its IT must check `consent.json` and the free disk space."
    ),
    BlockReason.SETTINGS_OUTDATED: (
        "{} sends nothing, because it was restored with settings older than its last ones. "
        "Its IT must check `site.json`, then run `mammofed resume`."
    ),
}
DUPLICATE_WARNING = (
    "A second worker is using the credentials of {}, and gets no work while the first runs. "
    "If its IT did not start both, revoke the hospital."
)
UNCONFIRMED_WARNING = (
    "The hub was restored from a backup, and {} has not reported since. "
    "If it left a study or was revoked after that backup, check that this is still so."
)


class Hospital(models.Model):
    name = models.CharField(max_length=80, help_text="It names the hospital in every result.")
    description = models.CharField(max_length=200, blank=True)
    registered_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    registered_at = models.DateTimeField(auto_now_add=True)

    token_digest = models.CharField(max_length=64, blank=True)
    token_expires_at = models.DateTimeField(null=True)
    credential_digest = models.CharField(max_length=64, blank=True, db_index=True)
    broker_digest = models.CharField(max_length=64, blank=True)
    enrolled_at = models.DateTimeField(null=True)
    last_seen_at = models.DateTimeField(null=True)
    is_paused = models.BooleanField(default=False, help_text="By its own IT.")
    block_reason = models.CharField(max_length=30, blank=True)
    worker_instance = models.CharField(max_length=64, blank=True)
    duplicate_seen_at = models.DateTimeField(null=True, help_text="Of a refused second worker.")
    unconfirmed_since = models.DateTimeField(
        null=True, help_text="When the hub was restored, until the worker's next heartbeat."
    )
    last_report = models.JSONField(null=True, help_text="The worker's last `SettingsReport`.")
    report_revision = models.PositiveIntegerField(default=0)

    # The worker's policy and capabilities, from its latest heartbeat.
    previews = models.CharField(max_length=10, blank=True)
    min_patients = models.PositiveIntegerField(default=DEFAULT_MIN_PATIENTS)
    pipeline_version = models.PositiveIntegerField(null=True)
    is_repository = models.BooleanField(default=False)
    engines = models.JSONField(default=list, help_text="Each as NAME:VERSION.")

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(Lower("name"), name="hospital_name_unique"),
            models.UniqueConstraint(
                fields=["credential_digest"],
                condition=~Q(credential_digest=""),
                name="hospital_credential_unique",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("hospital", args=[self.pk])

    def is_current_worker(self, instance_id: str) -> bool:
        return self.worker_instance in ("", instance_id)

    @property
    def connection_status(self) -> ConnectionStatus:
        if not self.credential_digest:
            is_revoked = self.enrolled_at and not self.token_digest
            return ConnectionStatus.REVOKED if is_revoked else ConnectionStatus.AWAITING_ENROLMENT
        if not self.is_connected:
            return ConnectionStatus.OFFLINE
        if self.block_reason:
            return ConnectionStatus.BLOCKED
        return ConnectionStatus.PAUSED if self.is_paused else ConnectionStatus.ONLINE

    @property
    def unavailable_reason(self) -> str:
        """Return why the worker cannot run jobs, with the remedy, or "" if it is online."""
        status = self.connection_status
        if status == ConnectionStatus.BLOCKED:
            return BLOCK_EXPLANATIONS[self.block_reason].format(self)
        return UNAVAILABLE_REASONS.get(status, "").format(self)

    @property
    def worker_warnings(self) -> list[str]:
        """Return the warnings that require action, excluding the offline and paused states."""
        warnings = []
        if self.connection_status == ConnectionStatus.BLOCKED:
            warnings.append(self.unavailable_reason)
        if self.has_duplicate_worker:
            warnings.append(DUPLICATE_WARNING.format(self))
        if self.unconfirmed_since:
            warnings.append(UNCONFIRMED_WARNING.format(self))
        return warnings

    @property
    def is_connected(self) -> bool:
        """Return whether the worker sends heartbeats.

        Unlike `is_online`, this is also true for a paused or blocked worker.
        """
        return is_recent_heartbeat(self.last_seen_at)

    @property
    def has_duplicate_worker(self) -> bool:
        return is_recent_heartbeat(self.duplicate_seen_at)

    @property
    def is_online(self) -> bool:
        return self.connection_status == ConnectionStatus.ONLINE

    @property
    def colour(self) -> int:
        """Return the index of this hospital's colour in the stylesheet's palette."""
        return (self.pk - 1) % COLOUR_COUNT


class Revocation(models.Model):
    """A revoked acceptance, credential, token or role. See `federation.hospitals.revocations`."""

    grant_id = models.CharField(max_length=64, primary_key=True)


class Role(models.TextChoices):
    CLINICIAN = "clinician"
    STEWARD = "steward"


class HospitalMember(models.Model):
    """A user's role at a hospital. A user belongs to at most one hospital, in one or both roles."""

    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="hospital_roles"
    )
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "role"], name="role_held_once")]
