"""The process of `mammofed worker`: it sends heartbeats and runs this hospital's jobs."""

import logging
import logging.config
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import torch

from federation import protocol
from federation.common.errors import SetupError, translate_file_errors
from federation.common.files import lock_directory
from federation.common.logs import LOGGING_CONFIG
from federation.common.memory import reuse_freed_memory, tune_garbage_collector
from federation.formats.worker_settings import WorkerConfig
from federation.worker.config import DOWNLOAD_DIRECTORY, has_config_changed, load_config
from federation.worker.context import SiteContext
from federation.worker.credentials import complete_pending_rotation
from federation.worker.errors import UnknownWorkerError, UnreachableError
from federation.worker.heartbeat import HeartbeatSender
from federation.worker.notifications import start_notification_listener
from federation.worker.retry import retry_with_backoff
from federation.worker.tasks import TaskRunner
from federation.worker.watcher import FileWatcher

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25
RETRY_INTERVAL_SECONDS = 1
SHUTDOWN_TIMEOUT_SECONDS = 6
# Set for the process that a restart executes.
RESTART_VARIABLE = "MAMMOFED_WORKER_RESTARTED"
CONFIG_CHANGED_REASON = "The settings or credentials have changed."


def run_worker(
    *, data_directory: Path, thread_count: int | None, shutdown_event: threading.Event
) -> NoReturn:
    """Run the worker until `shutdown_event` is set. Re-execute the process if it must restart."""
    logging.config.dictConfig(LOGGING_CONFIG)
    if thread_count:
        torch.set_num_threads(thread_count)
    if os.environ.pop(RESTART_VARIABLE, None):
        _wait_for_valid_config(data_directory, shutdown_event)
    load_config(data_directory)  # Fails before an unenrolled directory is created or locked.
    tune_garbage_collector()
    reuse_freed_memory()
    exit_code = 0
    restart_reason = None
    with lock_directory(data_directory):
        shutil.rmtree(data_directory / DOWNLOAD_DIRECTORY, ignore_errors=True)
        try:
            with translate_file_errors():
                config = retry_with_backoff(
                    lambda: complete_pending_rotation(data_directory), stop_event=shutdown_event
                )
                restart_reason = WorkerService(data_directory, config).serve_jobs(shutdown_event)
        except SetupError as error:
            error.show()
            exit_code = 1
        except UnreachableError:
            pass  # `shutdown_event` was set while the hub was unreachable.
    if restart_reason and not shutdown_event.is_set():
        log.info("%s Restarting the worker.", restart_reason)
        # The signal mask persists across exec, so a signal is pending until its handler is
        # installed.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        os.environ[RESTART_VARIABLE] = "1"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])  # noqa: S606
    log.info("Stopped.")
    # Celery's threads, and threads blocked on the network, have no state and need no join.
    os._exit(exit_code)


def _wait_for_valid_config(data_directory: Path, shutdown_event: threading.Event) -> None:
    """Wait until `site.json` is valid, so that an invalid edit during a restart is not fatal."""
    logged_message = ""
    while not shutdown_event.is_set():
        try:
            load_config(data_directory)
        except (SetupError, OSError) as error:
            if str(error) != logged_message:
                logged_message = str(error)
                log.error("Nothing is sent until this is fixed: %s", error)
            shutdown_event.wait(RETRY_INTERVAL_SECONDS)
        else:
            return


class WorkerService:
    def __init__(self, data_directory: Path, config: WorkerConfig) -> None:
        self._config = config
        self._site = SiteContext.from_config(data_directory, config)
        self._watcher = FileWatcher(self._site)
        self._reported_change_count = 0
        self._task_runner = TaskRunner(self._site)
        self._heartbeat_sender = HeartbeatSender(self._site)
        self._broker_url = ""
        self._is_paused = False
        self._is_disconnected = False
        self._is_duplicate = False

    def serve_jobs(self, shutdown_event: threading.Event) -> str | None:
        """Run jobs, and return the reason for a restart, or `None` once `shutdown_event` is set."""
        self._watcher.start()
        if self._config.pacs:
            # Imported lazily, because most hospitals do not need pynetdicom.
            from federation.worker.pacs import start_pacs_server

            start_pacs_server(self._config.pacs, self._site.data_directory)
        try:
            return self._run_heartbeat_loop(shutdown_event)
        finally:
            self._site.stop_event.set()
            deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
            while not self._task_runner.is_idle and time.monotonic() < deadline:
                time.sleep(0.05)

    def _run_heartbeat_loop(self, shutdown_event: threading.Event) -> str | None:
        next_heartbeat_at = 0.0
        while not shutdown_event.is_set():
            if time.monotonic() >= next_heartbeat_at or self._refresh_pause_state():
                if restart_reason := self._send_heartbeat():
                    return restart_reason
                if self._is_disconnected or self._is_duplicate:
                    next_heartbeat_at = time.monotonic() + RETRY_INTERVAL_SECONDS
                else:
                    next_heartbeat_at = time.monotonic() + protocol.HEARTBEAT_INTERVAL_SECONDS
            time.sleep(POLL_INTERVAL_SECONDS)
        return None

    def _refresh_pause_state(self) -> bool:
        """Return whether the pause file was created or deleted since the last call."""
        with suppress(OSError):  # The heartbeat reports an unreadable data directory.
            if self._site.is_paused != self._is_paused:
                self._is_paused = not self._is_paused
                log.info("Paused: no job will run." if self._is_paused else "Resumed.")
                return True
        return False

    def _has_new_config(self) -> bool:
        """Return whether `site.json` is valid and differs from the loaded configuration."""
        with suppress(SetupError, OSError):  # The heartbeat reports an invalid file.
            return has_config_changed(self._site.data_directory, self._config)
        return False

    def _send_heartbeat(self) -> str | None:
        """Send a heartbeat, and return the reason for a restart if the worker must restart."""
        if self._has_new_config():
            return CONFIG_CHANGED_REASON
        self._refresh_pause_state()
        change_count = self._watcher.change_count
        try:
            response = self._heartbeat_sender.send_heartbeat(
                starting=not self._broker_url, changed=change_count != self._reported_change_count
            )
        except UnreachableError as error:
            if not self._is_disconnected:
                log.warning("The hub is unreachable (%s). Run `mammofed doctor`.", error)
            self._is_disconnected = True
            return None
        except UnknownWorkerError:
            if self._has_new_config():
                return CONFIG_CHANGED_REASON
            raise
        if self._is_disconnected:
            log.info("The hub is reachable again.")
            self._is_disconnected = False
        if response.is_duplicate:
            return self._handle_duplicate_response()
        self._is_duplicate = False
        if self._has_new_config():  # The heartbeat may have made the settings stricter.
            return CONFIG_CHANGED_REASON
        if not response.is_accepted:
            return None
        self._reported_change_count = change_count
        return self._handle_heartbeat_response(response)

    def _handle_duplicate_response(self) -> str | None:
        if self._broker_url:  # Only a restart stops the listener from consuming notifications.
            return "Another worker has replaced this one."
        if not self._is_duplicate:
            log.warning(
                "Another worker of %s is connected to the hub, from another copy of %s. "
                "This one runs no job until that one stops.",
                self._config.hospital_name,
                self._site.data_directory,
            )
        self._is_duplicate = True
        return None

    def _handle_heartbeat_response(self, response: protocol.HeartbeatResponse) -> str | None:
        """Dispatch the pending jobs in `response`, or return the reason for a restart."""
        is_first_response = not self._broker_url
        if is_first_response:
            start_notification_listener(
                self._site, self._config, self._task_runner, response.broker_url
            )
            log.info("%s is connected to %s.", self._config.hospital_name, self._config.hub_url)
        elif response.broker_url != self._broker_url:
            return "The hub's Redis URL has changed."
        self._broker_url = response.broker_url
        for notification in response.notifications:
            if self._is_paused or self._task_runner.has_job(notification.job):
                continue
            if not is_first_response:
                log.info("Job %s was pending without a notification.", notification.job)
            self._task_runner.dispatch_notification(notification)
        return None
