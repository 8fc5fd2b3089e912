"""The mypy plugin that bans unbounded waits."""

import subprocess
import sys
from pathlib import Path

PLUGIN_PATH = Path(__file__).parents[1] / "tools" / "mypy_timeouts.py"
CALLS = """\
import subprocess, threading
subprocess.run(["true"])
subprocess.run(["true"], timeout=None)
subprocess.Popen(["true"]).wait()
threading.Thread().join()
threading.Lock().acquire()
with threading.Lock(): pass
subprocess.run(["true"], timeout=1)
threading.Event().wait(1)
"""


def test_mypy_rejects_waits_without_timeout(tmp_path):
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nplugins = {PLUGIN_PATH}\n")
    command = [sys.executable, "-m", "mypy", "-c", CALLS]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "[unbounded-wait]" in line]
    assert [int(line.split(":")[1]) for line in errors] == [2, 3, 4, 5, 6, 7]
