"""Detection of changed images and tables by polling, because network shares emit no events."""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from federation.common.errors import SetupError
from federation.worker.context import SiteContext
from federation.worker.privacy.opt_outs import apply_opt_outs
from federation.worker.store.database import Store
from federation.worker.store.scanning import find_image_paths

log = logging.getLogger(__name__)

MIN_POLL_INTERVAL_SECONDS = 3
# The poll interval is this multiple of the previous scan's duration.
POLL_INTERVAL_FACTOR = 30
# If files keep changing, a change is reported after this many polls regardless.
MAX_DEBOUNCE_POLLS = 20


class FileWatcher(threading.Thread):
    """Increments `change_count` once changed files are identical in two consecutive polls."""

    def __init__(self, site: SiteContext) -> None:
        super().__init__(name="watcher", daemon=True)
        self._site = site
        self._poll_interval: float = MIN_POLL_INTERVAL_SECONDS
        self.change_count = 0

    def run(self) -> None:
        reported_fingerprint = previous_fingerprint = self._scan_files()
        self._apply_opt_outs()
        debounce_count = 0
        while not self._site.stop_event.wait(self._poll_interval):
            fingerprint = self._scan_files()
            if fingerprint == reported_fingerprint:
                debounce_count = 0
            else:
                debounce_count += 1
                if fingerprint == previous_fingerprint or debounce_count >= MAX_DEBOUNCE_POLLS:
                    reported_fingerprint = fingerprint
                    debounce_count = 0
                    self.change_count += 1
                    self._apply_opt_outs()
            previous_fingerprint = fingerprint

    def _apply_opt_outs(self) -> None:
        """Erase opted-out patients even if no job runs, such as while paused or disconnected."""
        site = self._site
        if not site.settings.opt_outs:
            return
        try:
            with Store(site.data_directory) as store:
                apply_opt_outs(site.data_directory, site.settings, store)
        except SetupError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("The opt-out list could not be applied; the next job retries.")

    def _scan_files(self) -> int:
        """Return the combined fingerprint of the watched files, and update the poll interval."""
        started_at = time.monotonic()
        settings = self._site.settings
        table_paths = [path for path in (settings.labels, settings.opt_outs) if path]
        fingerprint = 0
        with suppress(OSError):
            for path in find_image_paths(settings.images, self._site.data_directory) + table_paths:
                fingerprint ^= _compute_fingerprint(path)
        duration = time.monotonic() - started_at
        self._poll_interval = max(MIN_POLL_INTERVAL_SECONDS, POLL_INTERVAL_FACTOR * duration)
        return fingerprint


def _compute_fingerprint(path: Path) -> int:
    try:
        file_stat = os.stat(path)  # noqa: PTH116 - twice as fast as Path.stat
    except OSError:
        return 0
    return hash((str(path), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns))
