"""One attempt at one job: its claim, lease, progress, files and result."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

from federation import protocol
from federation.worker.config import DOWNLOAD_DIRECTORY
from federation.worker.context import SiteContext
from federation.worker.errors import JobError, RejectedError, StaleAttemptError, UnreachableError
from preprocessing.filesystem import path_exists

PROGRESS_INTERVAL_SECONDS = 0.4
LEASE_RENEWAL_INTERVAL_SECONDS = protocol.LEASE_SECONDS / 3
MAX_CACHED_DOWNLOADS = 5


class Attempt:
    """A job handler's interface to the hub."""

    def __init__(self, site: SiteContext, job_id: UUID) -> None:
        self.site = site
        self.job_id = job_id
        self._egress = site.egress.create_job_egress(
            job_id, site.data_directory, site.settings, site.stop_event
        )
        self._progress = protocol.Progress()
        self._lease_lost = threading.Event()

    @property
    def run_id(self) -> str:
        """Return the job's run id, or "" before the claim and for a job without a run."""
        return self._egress.run_id

    def claim_job(self) -> protocol.JobRequest:
        return self._egress.claim_job()

    def require_consent(self) -> None:
        self._egress.require_consent()

    def submit_result(self, result: protocol.JobResult) -> None:
        self._egress.send_result(result)

    def report_failure(self, failure_code: protocol.FailureCode) -> None:
        self._egress.send_failure(protocol.Failure(code=failure_code))

    def report_progress(self, completed_count: int, total_count: int) -> None:
        """Record `completed_count` of `total_count` for the next lease renewal.

        Call this frequently, to allow cancellation.

        Raises `StaleAttemptError` if the lease is lost, and `JobError` if the worker is stopping
        or `require_consent` fails.
        """
        self._progress = protocol.Progress(completed_count=completed_count, total_count=total_count)
        if self._lease_lost.is_set():
            raise StaleAttemptError
        if self.site.stop_event.is_set():
            raise JobError(protocol.FailureCode.STOPPED, "The worker is stopping.")
        self._egress.poll_consent()

    def fetch_file(self, sha256: str) -> Path:
        """Return the local path of the job's file `sha256`, and download it on a cache miss.

        Recently used files are cached, because every round uses the same manifest.
        """
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise ValueError(f"sha256 is {sha256!r}; expected 64 hexadecimal digits.")
        path = self.site.data_directory / DOWNLOAD_DIRECTORY / sha256
        if not path_exists(path):
            self._egress.download_file(path)
        path.touch()
        _evict_downloads(path)
        return path

    def upload_file(self, content: bytes) -> str:
        """Upload the model file `content`, and return its SHA-256."""
        return self._egress.upload_file(content)

    @contextmanager
    def hold_lease(self) -> Iterator[None]:
        """Renew the lease in a background thread, so that it cannot expire during a long step."""
        stop_event = threading.Event()
        threading.Thread(
            target=self._renew_lease, args=[stop_event], name="lease", daemon=True
        ).start()
        try:
            yield
        finally:
            stop_event.set()

    def _renew_lease(self, stop_event: threading.Event) -> None:
        sent_progress, sent_at = self._progress, time.monotonic()
        while not stop_event.wait(PROGRESS_INTERVAL_SECONDS):
            progress = self._progress
            is_renewal_due = time.monotonic() - sent_at >= LEASE_RENEWAL_INTERVAL_SECONDS
            if progress == sent_progress and not is_renewal_due:
                continue
            try:
                self._egress.send_progress(progress)
            except UnreachableError:
                continue
            except StaleAttemptError, RejectedError:
                self._lease_lost.set()
                return
            sent_progress, sent_at = progress, time.monotonic()


def _evict_downloads(current_path: Path) -> None:
    """Delete the least recently used files in the directory of `current_path`, except that file."""
    paths = sorted(current_path.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    for path in paths[:-MAX_CACHED_DOWNLOADS]:
        if path != current_path:
            path.unlink()
