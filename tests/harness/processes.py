"""Run the installed `mammofed` command in subprocesses."""

import os
import subprocess
import sys
from pathlib import Path

from federation.common.hub_environment import is_hub_variable
from tests.harness.waiting import wait_until

MAMMOFED_COMMAND = [str(Path(sys.executable).with_name("mammofed"))]


def build_environment(**variables):
    """Return `os.environ` without mammofed's and Django's settings, updated with `variables`."""
    inherited = {name: value for name, value in os.environ.items() if not is_hub_variable(name)}
    inherited.pop("DJANGO_SETTINGS_MODULE", None)
    return inherited | {name: str(value) for name, value in variables.items()}


def run_mammofed(*arguments, **variables):
    """Run `mammofed` with `arguments` and the environment `variables`, and return its stdout."""
    result = subprocess.run(
        [*MAMMOFED_COMMAND, *map(str, arguments)],
        env=build_environment(**variables),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


class BackgroundProcess:
    """A subprocess that appends its stdout and stderr to `log_file`."""

    def __init__(self, log_file, *arguments, program=MAMMOFED_COMMAND, **variables):
        self.log = log_file
        self._log_offset = log_file.stat().st_size if log_file.exists() else 0
        with log_file.open("a") as output:
            self.process = subprocess.Popen(
                [*program, *map(str, arguments)],
                env=build_environment(**variables),
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(40)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait_for_output(self, text, timeout=300):
        """Return the process's output once it contains `text`; fail if the process exits first."""

        def read_matching_output():
            is_running = self.process.poll() is None
            output = self.log.read_bytes()[self._log_offset :].decode()
            if text in output:
                return output
            assert is_running, f"The process exited without printing {text!r}:\n{output}"
            return None

        return wait_until(read_matching_output, timeout)

    def list_children(self):
        """Return the command line of each child process, by pid."""
        listing = subprocess.check_output(["ps", "-Aww", "-o", "ppid=,pid=,args="], text=True)
        rows = (line.split(maxsplit=2) for line in listing.splitlines())
        return {int(pid): command for ppid, pid, command in rows if int(ppid) == self.process.pid}


def is_running(pid):
    """Return whether process `pid` exists and is not a zombie."""
    result = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return result.stdout.strip()[:1] not in ("", "Z")
