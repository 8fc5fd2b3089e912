"""The single egress point: every request to the hub and every exported bundle uses this module.

| Data                           | Checked against                             | In `sent.csv`  |
|--------------------------------|---------------------------------------------|----------------|
| Job results and uploads        | Preconditions, opt-out list, consent record | Before sending |
| Job failure codes              |                                             | Before sending |
| Worklist requests              | Preconditions                               | Before sending |
| Review decisions               | Preconditions, opt-out list                 | Before sending |
| Exported bundles               | Preconditions, opt-out list                 | Before writing |
| Claims, downloads, progress    |                                             |                |
| Heartbeats, polls, revocations |                                             |                |
| Enrolment, secrets             |                                             |                |

The preconditions are valid and current settings, a valid key and consent record, and no pause.
"""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self
from uuid import UUID

from federation import protocol
from federation.common.errors import SetupError
from federation.common.tables import to_csv
from federation.common.tokens import generate_token
from federation.egress_descriptions import describe_message
from federation.formats.worker_settings import WorkerConfig, WorkerSettings
from federation.worker.errors import JobError
from federation.worker.hub_client import HubClient
from federation.worker.privacy import consent, opt_outs, preconditions
from federation.worker.retry import retry_with_backoff
from federation.worker.store import bundle_files
from federation.worker.store.database import Store

EGRESS_LOG_FILE = "sent.csv"
EGRESS_LOG_COLUMNS = ("at", "kind", "what", "bytes", "job", "run")
MAX_RUN_ID_LENGTH = 20
CONSENT_POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def open_store_for_egress(data_directory: Path, settings: WorkerSettings) -> Iterator[Store]:
    """Open the store, after removing the images of opted-out patients from its catalog."""
    preconditions.require_egress_allowed(data_directory, settings)
    with Store(data_directory) as store:
        opt_outs.apply_opt_outs(data_directory, settings, store)
        yield store


class Egress:
    """The worker's requests to the hub. `JobEgress` sends the requests of a job attempt."""

    def __init__(
        self,
        hub_url: str,
        *,
        credential: str = "",
        ca_certificates: str = "",
        proxy: str = "",
        instance_id: str = "",
    ) -> None:
        self._client = HubClient(
            hub_url,
            credential=credential,
            ca_certificates=ca_certificates,
            proxy=proxy,
            instance_id=instance_id,
        )

    @classmethod
    def from_config(cls, config: WorkerConfig, instance_id: str = "") -> Self:
        return cls(
            config.hub_url,
            credential=config.credential,
            ca_certificates=config.ca_certificates,
            proxy=config.proxy,
            instance_id=instance_id,
        )

    def fetch_hub_info(self) -> protocol.VersionInfo:
        return protocol.VersionInfo.model_validate_json(self._client.post_message("about"))

    def verify_credentials(self) -> protocol.HeartbeatResponse:
        """Authenticate without a heartbeat, so that the hub does not mark the worker online."""
        return protocol.HeartbeatResponse.model_validate_json(self._client.post_message("greet"))

    def send_enrolment(self, request: protocol.EnrolmentRequest) -> protocol.EnrolmentResponse:
        return protocol.EnrolmentResponse.model_validate_json(
            self._client.post_message("enrol", request)
        )

    def send_credential_digests(self, digests: protocol.Credentials) -> None:
        self._client.post_message("rotate", digests)

    def send_heartbeat(
        self, request: protocol.HeartbeatRequest | protocol.BlockedHeartbeatRequest
    ) -> protocol.HeartbeatResponse:
        path = "check-in" if isinstance(request, protocol.HeartbeatRequest) else "blocked"
        return protocol.HeartbeatResponse.model_validate_json(
            self._client.post_message(path, request)
        )

    def exchange_revocations(self, revocations: protocol.Revocations) -> protocol.Revocations:
        return protocol.Revocations.model_validate_json(
            self._client.post_message("revocations", revocations)
        )

    def poll_notifications(self) -> protocol.JobNotifications:
        return protocol.JobNotifications.model_validate_json(self._client.post_message("wake-ups"))

    def request_worklist(
        self, data_directory: Path, request: protocol.WorklistRequest
    ) -> protocol.Worklist:
        response_body = self._post_logged_message(data_directory, "calls/worklist", request)
        return protocol.Worklist.model_validate_json(response_body)

    def submit_review_decisions(
        self,
        data_directory: Path,
        settings: WorkerSettings,
        clinician: str,
        decisions: Iterable[protocol.ReviewDecision],
    ) -> protocol.ReviewDecisionsResponse:
        """Send the `decisions` whose image is in the catalog after opt-outs are applied.

        The images of the other decisions are added to the response's skipped images.
        """
        permitted_decisions, withheld_images = [], []
        with open_store_for_egress(data_directory, settings) as store:
            for decision in decisions:
                if store.get_entry(decision.image):
                    permitted_decisions.append(decision)
                else:
                    withheld_images.append(decision.image)
        message = protocol.ReviewDecisionsRequest(
            clinician=clinician, decisions=permitted_decisions
        )
        response_body = self._post_logged_message(data_directory, "calls/verdicts", message)
        response = protocol.ReviewDecisionsResponse.model_validate_json(response_body)
        skipped_images = response.skipped_images + withheld_images
        return response.model_copy(update={"skipped_images": skipped_images})

    def create_job_egress(
        self,
        job_id: UUID,
        data_directory: Path,
        settings: WorkerSettings,
        stop_event: threading.Event,
    ) -> JobEgress:
        return JobEgress(self._client, job_id, data_directory, settings, stop_event)

    def _post_logged_message(
        self, data_directory: Path, path: str, message: protocol.Message
    ) -> bytes:
        settings = preconditions.load_validated_config(data_directory).settings
        preconditions.require_egress_allowed(data_directory, settings)
        preconditions.require_valid_opt_out_list(data_directory, settings)
        kind, description = describe_message(message)
        _record_egress(data_directory, kind, description, len(message.model_dump_json().encode()))
        return self._client.post_message(path, message)


class JobEgress:
    """The requests of one attempt at the job `job_id`, identified by a random attempt token.

    All requests except `send_progress` are retried until `stop_event` is set.
    """

    def __init__(
        self,
        client: HubClient,
        job_id: UUID,
        data_directory: Path,
        settings: WorkerSettings,
        stop_event: threading.Event,
    ) -> None:
        self.run_id = ""
        self._client = client
        self._job_id = job_id
        self._data_directory = data_directory
        self._settings = settings
        self._stop_event = stop_event
        self._opt_out_signature = opt_outs.get_file_signature(settings)
        self._attempt_token = generate_token()
        self._claim: protocol.JobClaim | None = None
        self._was_accepted = False
        self._next_check_at = 0.0

    def require_consent(self) -> None:
        """Raise `JobError` unless the preconditions are met and the steward has accepted the job.

        Also raises `JobError` if the opt-out list has changed during this attempt.
        """
        try:
            preconditions.require_egress_allowed(self._data_directory, self._settings)
            # A repository has no steward. It stores only bundles that hospitals' IT staff
            # transferred.
            if self._claim and not self._settings.is_repository:
                self._require_acceptance(self._claim)
        except SetupError as error:
            raise JobError(protocol.FailureCode.STOPPED, error.message) from error
        self._require_same_opt_out_list()
        self._next_check_at = time.monotonic() + CONSENT_POLL_INTERVAL_SECONDS

    def poll_consent(self) -> None:
        """Run the checks of `require_consent` with less frequent parsing, for a call per image."""
        if time.monotonic() >= self._next_check_at or preconditions.is_paused(self._data_directory):
            self.require_consent()
        else:
            self._require_same_opt_out_list()

    def _require_acceptance(self, claim: protocol.JobClaim) -> None:
        if violation := consent.find_consent_violation(self._data_directory, claim):
            # If an acceptance is revoked during an index job, a newer acceptance may permit a
            # retry.
            codes = protocol.FailureCode
            raise JobError(codes.STOPPED if self._was_accepted else codes.NOT_ACCEPTED, violation)
        self._was_accepted = True

    def _require_same_opt_out_list(self) -> None:
        if opt_outs.get_file_signature(self._settings) != self._opt_out_signature:
            raise JobError(protocol.FailureCode.STOPPED, "The opt-out list has changed.")

    def claim_job(self) -> protocol.JobRequest:
        path = self._build_path("claim")
        response = retry_with_backoff(
            lambda: self._client.send_request("POST", path, b"", self._attempt_token),
            stop_event=self._stop_event,
        )
        self.run_id = response.headers.get(protocol.RUN_HEADER, "")[:MAX_RUN_ID_LENGTH]
        self._claim = protocol.JobClaim.model_validate_json(response.content)
        return self._claim.request

    def download_file(self, output_path: Path) -> None:
        """Download the job's file whose SHA-256 is the name of `output_path`."""
        path = self._build_path(f"files/{output_path.name}")
        retry_with_backoff(
            lambda: self._client.download_file(path, output_path, self._attempt_token),
            stop_event=self._stop_event,
        )

    def send_progress(self, progress: protocol.Progress) -> None:
        """Send `progress`, which also renews the attempt's lease."""
        self._client.post_message(self._build_path("heartbeat"), progress, self._attempt_token)

    def send_result(self, result: protocol.JobResult) -> None:
        self._send_with_consent("POST", "result", result, result.model_dump_json().encode())

    def upload_file(self, content: bytes) -> str:
        """Upload the model file `content`, and return its SHA-256."""
        sha256 = hashlib.sha256(content).hexdigest()
        self._send_with_consent("PUT", f"files/{sha256}", None, content)
        return sha256

    def send_failure(self, failure: protocol.Failure) -> None:
        """Send `failure`. It contains only a failure code, so consent is not checked."""
        path = self._build_path("failure")
        body = failure.model_dump_json().encode()
        # A full disk must not prevent the worker from reporting that the disk is full.
        with suppress(OSError):
            self._record_message(failure, len(body))
        retry_with_backoff(
            lambda: self._client.send_request("POST", path, body, self._attempt_token),
            stop_event=self._stop_event,
        )

    def _send_with_consent(
        self, method: str, endpoint: str, message: protocol.Message | None, body: bytes
    ) -> None:
        """Log `message` once and send `body`. Consent is checked again before each retry."""

        def send_request() -> None:
            self.require_consent()
            self._client.send_request(method, self._build_path(endpoint), body, self._attempt_token)

        self.require_consent()
        self._record_message(message, len(body))
        retry_with_backoff(send_request, stop_event=self._stop_event)

    def _record_message(self, message: protocol.Message | None, byte_count: int) -> None:
        kind, description = describe_message(message)
        _record_egress(
            self._data_directory, kind, description, byte_count, str(self._job_id), self.run_id
        )

    def _build_path(self, endpoint: str) -> str:
        return f"jobs/{self._job_id}/{endpoint}"


def record_export(
    data_directory: Path, settings: WorkerSettings, description: str, byte_count: int
) -> None:
    """Log an export before it is written. The caller must read from `open_store_for_egress`."""
    preconditions.require_egress_allowed(data_directory, settings)
    _record_egress(data_directory, "export", description, byte_count)


def write_bundle(
    data_directory: Path, settings: WorkerSettings, path: Path, content: bytes
) -> None:
    """Write the bundle `content` to `path`, if egress is allowed under `settings`."""
    preconditions.require_egress_allowed(data_directory, settings)
    bundle_files.write_bundle(path, content)


def _record_egress(
    data_directory: Path,
    kind: str,
    description: str,
    byte_count: int,
    job_id: str = "",
    run_id: str = "",
) -> None:
    """Append a row to `sent.csv` in `data_directory`, after a header row if the file is empty."""
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    row = (timestamp, kind, description, byte_count, job_id, run_id)
    path = data_directory / EGRESS_LOG_FILE
    with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
        is_empty = file.tell() == 0
        file.write(to_csv([EGRESS_LOG_COLUMNS, row] if is_empty else [row]))
