"""A supervisor that restarts child processes when they exit. No child outlives its parent."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from federation.common.errors import SetupError

log = logging.getLogger(__name__)

PR_SET_PDEATHSIG = 1
SHUTDOWN_TIMEOUT_SECONDS = 8
MIN_RESTART_INTERVAL_SECONDS = 1
MAX_STARTUP_CRASHES = 3


def build_python_command(module: str, *arguments: object) -> list[str]:
    # -P omits the working directory from sys.path, where a `training/` could shadow our package.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


@dataclass
class ChildProcess:
    name: str
    command: Sequence[str]
    log_file: Path | None
    working_directory: Path | None = None
    environment: Mapping[str, str] | None = None
    inherited_descriptors: Sequence[int] = ()
    should_restart: bool = True
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    crash_count: int = 0

    @property
    def log_location(self) -> str:
        return str(self.log_file or "the output above")

    def spawn(self) -> None:
        with ExitStack() as stack:
            output = stack.enter_context(self.log_file.open("ab")) if self.log_file else None
            # A new session delivers Ctrl-C only to the supervisor, which stops children in order.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.working_directory,
                env=self.environment,
                pass_fds=self.inherited_descriptors,
                start_new_session=True,
                preexec_fn=_set_parent_death_signal if sys.platform == "linux" else None,
            )
        self.started_at = time.monotonic()

    def kill_group(self) -> None:
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            try:
                self.process.wait(SHUTDOWN_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:  # Uninterruptible I/O delays even SIGKILL.
                log.error(
                    "%s is still running %s s after SIGKILL.", self.name, SHUTDOWN_TIMEOUT_SECONDS
                )


class Supervisor:
    """A context manager that runs groups of children, and stops them in reverse order on exit."""

    def __init__(self) -> None:
        self._groups: list[Sequence[ChildProcess]] = []
        self._stop_event = threading.Event()
        # PR_SET_PDEATHSIG fires when the spawning thread exits, so one thread spawns every child.
        self._thread = threading.Thread(target=self._supervise_children, name="supervisor")

    def __enter__(self) -> Self:
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, signal.default_int_handler)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        # Each group waits once after SIGTERM, and each child once after SIGKILL.
        wait_count = len(self._groups) + len(self._get_children()) + 1
        self._thread.join(wait_count * SHUTDOWN_TIMEOUT_SECONDS)

    def start_group(self, *children: ChildProcess) -> None:
        self._groups.append(children)

    def run_to_completion(self, child: ChildProcess, *, timeout_seconds: float = 3600) -> None:
        """Run `child` once. Raises `SetupError` on a nonzero status or after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        child.should_restart = False
        self.start_group(child)
        while not child.process or child.process.poll() is None:
            self.check_crash_loops()
            if time.monotonic() > deadline:
                raise SetupError(
                    f"{child.name} has not finished after {timeout_seconds} s. "
                    f"See {child.log_location}."
                )
            time.sleep(0.05)
        self._groups.remove((child,))
        if child.process.returncode:
            raise SetupError(
                f"{child.name} failed with exit status {child.process.returncode}. "
                f"See {child.log_location}."
            )

    def wait_for_shutdown(self) -> None:
        """Block until the process receives SIGINT, SIGTERM or SIGHUP."""
        with suppress(KeyboardInterrupt):
            self._stop_event.wait()  # type: ignore[unbounded-wait]

    def check_crash_loops(self) -> None:
        """Raise `SetupError` if a child has crashed `MAX_STARTUP_CRASHES` times."""
        for child in self._get_children():
            if child.crash_count >= MAX_STARTUP_CRASHES:
                raise SetupError(
                    f"{child.name} crashed {child.crash_count} times. See {child.log_location}."
                )

    def _get_children(self) -> list[ChildProcess]:
        return [child for group in self._groups for child in group]

    def _supervise_children(self) -> None:
        while not self._stop_event.wait(0.05):
            for child in self._get_children():
                _ensure_running(child)
        for group in reversed(self._groups):
            _stop_group(group)


def _ensure_running(child: ChildProcess) -> None:
    if child.process and child.should_restart and child.process.poll() is not None:
        log.warning(
            "%s exited with status %s; restarting it.", child.name, child.process.returncode
        )
        child.kill_group()
        child.process = None
        child.crash_count += 1
    if not child.process and time.monotonic() - child.started_at > MIN_RESTART_INTERVAL_SECONDS:
        try:
            child.spawn()
        except OSError as error:
            log.error("%s cannot start: %s", child.name, error)
            child.started_at = time.monotonic()
            child.crash_count += 1


def _stop_group(group: Sequence[ChildProcess]) -> None:
    processes = [child.process for child in group if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
    for child in group:
        child.kill_group()


# Loaded before any fork, because the child would deadlock on a lock held by another thread.
_libc = ctypes.CDLL(None)


def _set_parent_death_signal() -> None:
    _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
