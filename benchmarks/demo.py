"""Run `mammofed demo` as a subprocess, for the benchmarks that use it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAMMOFED_COMMAND = [sys.executable, "-m", "federation"]


@contextmanager
def run_demo(image_directory: Path | None, data_directory: Path) -> Iterator[str]:
    """Start the demo in `data_directory`, and yield its startup output once it is ready."""
    command: list[str | Path] = [*MAMMOFED_COMMAND, "demo", "--home", data_directory]
    if image_directory:
        command += ["--data", image_directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            startup_output = ""
            for line in process.stdout or ():
                startup_output += line
                if "Ctrl-C" in line:
                    break
            yield startup_output
        finally:
            process.terminate()
