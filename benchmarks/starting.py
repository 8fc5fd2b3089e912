"""Time `mammofed --help`, and the demo's startup with a new and with a reused data directory."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.demo import MAMMOFED_COMMAND, run_demo


def main() -> None:
    help_durations, demo_durations = [], []
    for _ in range(9):
        start_time = time.monotonic()
        subprocess.run([*MAMMOFED_COMMAND, "--help"], check=True, capture_output=True)
        help_durations.append(time.monotonic() - start_time)
    with tempfile.TemporaryDirectory() as data_directory:
        for _ in range(4):
            start_time = time.monotonic()
            with run_demo(None, Path(data_directory)):
                demo_durations.append(time.monotonic() - start_time)
    print(f"`mammofed --help` takes {median(help_durations):.2f} s.")
    print(
        f"The demo is ready in {demo_durations[0]:.0f} s at first, "
        f"and then in {median(demo_durations[1:]):.1f} s."
    )


if __name__ == "__main__":
    main()
