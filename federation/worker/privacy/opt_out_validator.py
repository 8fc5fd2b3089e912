"""Validation of the opt-out list in a background thread, so that heartbeats are not delayed."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from federation.formats.worker_settings import WorkerSettings
from federation.worker.privacy.preconditions import require_valid_opt_out_list
from federation.worker.store.ownership import OWNERSHIP_FILE
from federation.worker.store.settling import get_stat_signature

# The hub marks a worker as offline 10 s after a heartbeat was due.
VALIDATION_TIMEOUT_SECONDS = 3
# A failed validation is repeated even if no file has changed: an I/O error may be transient.
RETRY_INTERVAL_SECONDS = 30


class OptOutValidator:
    """The validity that heartbeats report. Every path that sends data reads the list itself."""

    def __init__(self, data_directory: Path) -> None:
        self._data_directory = data_directory
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="opt-outs")
        self._pending_validation: Future[None] | None = None
        self._started_at = 0.0
        self._list_signature: object = None
        self._known_id_signature: object = None
        self._error: BaseException | None = None

    def require_valid_list(self, settings: WorkerSettings) -> None:
        """Raise `BlockedError` if the last completed validation of `settings.opt_outs` failed.

        Waits until at most `VALIDATION_TIMEOUT_SECONDS` after the start of a pending validation.
        """
        self._wait_for_validation_result()
        if not self._pending_validation:
            self._validate_if_changed(settings)
        if self._error:
            raise self._error.with_traceback(None)

    def _validate_if_changed(self, settings: WorkerSettings) -> None:
        list_signature = get_stat_signature(settings.opt_outs), settings
        known_id_signature = (
            get_stat_signature(settings.labels),
            get_stat_signature(self._data_directory / OWNERSHIP_FILE),
        )
        should_retry = self._error is not None and (
            known_id_signature != self._known_id_signature
            or time.monotonic() > self._started_at + RETRY_INTERVAL_SECONDS
        )
        if list_signature != self._list_signature or should_retry:
            self._list_signature, self._known_id_signature = list_signature, known_id_signature
            self._started_at = time.monotonic()
            self._pending_validation = self._executor.submit(
                require_valid_opt_out_list, self._data_directory, settings
            )
            self._wait_for_validation_result()

    def _wait_for_validation_result(self) -> None:
        if validation := self._pending_validation:
            timeout = max(0, self._started_at + VALIDATION_TIMEOUT_SECONDS - time.monotonic())
            if wait([validation], timeout).done:
                self._error, self._pending_validation = validation.exception(), None
