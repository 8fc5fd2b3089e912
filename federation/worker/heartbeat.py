"""The heartbeat, which also reconciles the data directory with the hub.

Either side may have been restored from a backup. The hub stores the worker's last `SettingsReport`,
and the worker stores a copy of the hub's revocations.
"""

import json
import logging
from contextlib import suppress
from pathlib import Path

from federation import protocol
from federation.common.errors import SetupError
from federation.formats.worker_settings import PreviewPolicy, WorkerConfig
from federation.protocol import BlockReason
from federation.worker.config import PAUSE_FILE, build_worker_policy, edit_config
from federation.worker.context import SiteContext
from federation.worker.errors import UnknownWorkerError, UnreachableError
from federation.worker.privacy import consent, preconditions
from federation.worker.privacy.opt_out_validator import OptOutValidator
from federation.worker.privacy.preconditions import BlockedError, block_on_error
from federation.worker.privacy.pseudonyms import Pseudonymiser

log = logging.getLogger(__name__)

PREVIEW_POLICIES_STRICTEST_FIRST = (PreviewPolicy.OFF, PreviewPolicy.CLEANED, PreviewPolicy.FULL)
# One request may find the settings outdated and one the revocations; the third then succeeds.
MAX_REQUESTS_PER_HEARTBEAT = 3


class HeartbeatSender:
    def __init__(self, site: SiteContext) -> None:
        self._site = site
        self._data_directory = site.data_directory
        self._opt_out_validator = OptOutValidator(site.data_directory)
        # Each report that the hub may have recorded, with the revision that it would then have.
        self._unacknowledged_reports: list[tuple[protocol.SettingsReport, int]] = []
        self._block_message = ""

    def send_heartbeat(
        self, *, starting: bool = False, changed: bool = False
    ) -> protocol.HeartbeatResponse:
        """Send a heartbeat, or only a `BlockReason` if a file in the data directory is invalid.

        `response.is_accepted` is true if the hub processed `starting` and `changed`.
        """
        try:
            for _ in range(MAX_REQUESTS_PER_HEARTBEAT):
                request = self._build_request(starting, changed)
                expected_report = request.build_report(), request.report_revision + 1
                if expected_report not in self._unacknowledged_reports:
                    self._unacknowledged_reports.append(expected_report)
                response = self._send_request(request)
                if response.is_duplicate:
                    break
                self._apply_response(response)
                if response.is_accepted:
                    break
        except BlockedError as error:
            if error.message != self._block_message:
                log.error("Nothing is sent until this is fixed: %s", error.message)
            self._block_message = error.message
            return self._send_request(protocol.BlockedHeartbeatRequest(reason=error.reason))
        if self._block_message:
            log.info("The worker is no longer blocked.")
            self._block_message = ""
        return response

    def _build_request(self, starting: bool, changed: bool) -> protocol.HeartbeatRequest:
        config = preconditions.load_validated_config(self._data_directory)
        self._opt_out_validator.require_valid_list(config.settings)
        with block_on_error(BlockReason.SETTINGS_INVALID):
            policy = build_worker_policy(self._data_directory, config.settings)
            record = consent.load_consent_record(self._data_directory)
            return protocol.HeartbeatRequest(
                policy=policy,
                starting=starting,
                changed=changed,
                paused=preconditions.is_paused(self._data_directory),
                restored=preconditions.is_restored(self._data_directory),
                settings_digest=_compute_settings_digest(self._data_directory, config),
                report_revision=record.report_revision,
                revocation_version=record.revocation_version,
            )

    def _send_request(
        self, request: protocol.HeartbeatRequest | protocol.BlockedHeartbeatRequest
    ) -> protocol.HeartbeatResponse:
        try:
            return self._site.egress.send_heartbeat(request)
        except UnknownWorkerError:
            # Record this credential's revocation. If instead the hub was restored to before a
            # rotation, this revokes the older credential that the restore reactivated.
            with suppress(SetupError, UnreachableError):
                self._exchange_revocations()
            raise

    def _apply_response(self, response: protocol.HeartbeatResponse) -> None:
        # After a lost response, the newer report is this worker's own, and may be superseded.
        report = response.newer_report
        if report and (report, response.report_revision) not in self._unacknowledged_reports:
            with block_on_error(BlockReason.SETTINGS_INVALID):
                _apply_newer_report(self._data_directory, report)
        with block_on_error(BlockReason.CONSENT_RECORD_INVALID):
            # A job claim also stores the acceptances, and that job reports a full disk.
            with suppress(OSError):
                consent.store_new_acceptances(self._data_directory, response.acceptances)
            with consent.edit_consent_record(self._data_directory) as record:
                record.report_revision = max(record.report_revision, response.report_revision)
            self._unacknowledged_reports.clear()
            if report or response.is_accepted:
                (self._data_directory / preconditions.RESTORED_FILE).unlink(missing_ok=True)
        if record.revocation_version != response.revocation_version:
            self._exchange_revocations()

    def _exchange_revocations(self) -> None:
        with block_on_error(BlockReason.CONSENT_RECORD_INVALID):
            signatures = consent.load_consent_record(self._data_directory).revocations
        revocations = self._site.egress.exchange_revocations(
            protocol.Revocations(signatures=signatures)
        )
        with (
            block_on_error(BlockReason.CONSENT_RECORD_INVALID),
            consent.edit_consent_record(self._data_directory) as record,
        ):
            record.revocations |= revocations.signatures
            record.revocation_version = revocations.version


def _compute_settings_digest(data_directory: Path, config: WorkerConfig) -> str:
    """Return a keyed digest of the settings in `config` that must not be disclosed to the hub."""
    policy = build_worker_policy(data_directory, config.settings)
    values = [
        config.settings.model_dump(
            mode="json", exclude={"previews", "min_patients"}, exclude_defaults=True
        ),
        config.pacs and config.pacs.model_dump(mode="json", exclude_defaults=True),
        config.ca_certificates,
        config.proxy,
        config.https_only,
        sorted(policy.engines),
    ]
    text = json.dumps(values, sort_keys=True)
    return Pseudonymiser(data_directory).compute_pseudonym("hospital", "settings", text)


def _apply_newer_report(data_directory: Path, report: protocol.SettingsReport) -> None:
    """Restrict the settings to at least `report`, or pause the worker if they are incomparable."""
    with edit_config(data_directory) as config:
        settings = config.settings
        previews = min(
            settings.previews,
            PreviewPolicy(report.previews.value),
            key=PREVIEW_POLICIES_STRICTEST_FIRST.index,
        )
        min_patients = max(settings.min_patients, report.min_patients)
        config.settings = settings.model_copy(
            update={"previews": previews, "min_patients": min_patients}
        )
    if config.settings != settings:
        log.warning(
            "This hospital last reported stricter settings than those in site.json. "
            "previews is now %s, and min_patients %s.",
            previews,
            min_patients,
        )
    if report.settings_digest not in (None, _compute_settings_digest(data_directory, config)):
        preconditions.pause_for_outdated_settings(data_directory)
    elif report.paused and not preconditions.is_paused(data_directory):
        log.warning(
            "Pausing, because this hospital's last report says paused and is newer than %s. "
            "Run `mammofed resume` to continue.",
            data_directory,
        )
        (data_directory / PAUSE_FILE).touch()
