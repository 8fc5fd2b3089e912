"""Messages of enrolment, heartbeats and job notifications."""

from enum import StrEnum
from typing import Annotated, NamedTuple
from uuid import UUID

from pydantic import BaseModel, Field

from federation.protocol.base import (
    MAX_ENGINES,
    Count,
    EngineId,
    JobType,
    Message,
    Pseudonym,
    Sha256,
)
from federation.protocol.consent import Acceptance


class PreviewPolicy(StrEnum):
    OFF = "off"
    CLEANED = "cleaned"
    FULL = "full"


class WorkerPolicy(Message):
    """A hospital's policy, which its worker enforces, and the software that the worker runs."""

    previews: PreviewPolicy
    min_patients: Count
    pipeline_version: Count
    is_repository: bool = False
    engines: Annotated[list[EngineId], Field(max_length=MAX_ENGINES)] = []


class Credentials(Message):
    """The digests of the secrets that a hospital generates. The hub never stores the secrets."""

    credential_digest: Sha256
    broker_digest: Sha256


class EnrolmentRequest(Credentials):
    token: Annotated[str, Field(max_length=200)]
    # The hospital that the worker's data directory is enrolled as, if any.
    expected_hospital: Annotated[str, Field(max_length=200)] = ""
    policy: WorkerPolicy


class EnrolmentResponse(Message):
    hospital_id: int
    hospital: str
    steward_link: str | None


class SettingsReport(Message):
    """The worker settings that the hub stores, to reconcile a restored data directory."""

    previews: PreviewPolicy
    min_patients: Count
    paused: bool
    settings_digest: Pseudonym | None


class BlockReason(StrEnum):
    """The reason code of a blocked worker. The details are written only to the worker's log."""

    SETTINGS_INVALID = "settings_invalid"
    KEY_INVALID = "key_invalid"
    OPT_OUTS_INVALID = "opt_outs_invalid"
    CONSENT_RECORD_INVALID = "consent_record_invalid"
    SETTINGS_OUTDATED = "settings_outdated"


class BlockedHeartbeatRequest(Message):
    reason: BlockReason


class HeartbeatRequest(Message):
    policy: WorkerPolicy
    starting: bool
    paused: bool = False
    changed: bool = False  # Images, labels or opt-outs have changed since the last index job.
    restored: bool = False
    settings_digest: Pseudonym | None = None  # A keyed hash of the settings outside `policy`.
    report_revision: Count = 0
    revocation_version: Sha256 | None = None

    def build_report(self) -> SettingsReport:
        return SettingsReport(
            previews=self.policy.previews,
            min_patients=self.policy.min_patients,
            paused=self.paused,
            settings_digest=self.settings_digest,
        )


class JobNotification(NamedTuple):
    job: UUID
    kind: JobType


class JobNotifications(Message):
    notifications: list[JobNotification]


class HeartbeatResponse(JobNotifications):
    broker_url: str
    # False for a duplicate or blocked worker, and for one that must reconcile and send again.
    is_accepted: bool = False
    is_duplicate: bool = False  # Another worker of this hospital is connected.
    newer_report: SettingsReport | None = None
    report_revision: Count = 0
    revocation_version: Sha256 | None = None
    acceptances: list[Acceptance] = []


class VersionInfo(BaseModel):
    """Version information that every release returns, regardless of its protocol version."""

    release: str
    protocol: int
    pipeline: int
    time: float
