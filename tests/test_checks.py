"""The project's warning filters and mypy plugin reject deprecated and banned calls."""

import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN_PATH = Path(__file__).parents[1] / "tools" / "mypy_filesystem.py"
DEPRECATED_CALL = """
import datetime
exec("datetime.datetime.utcnow()", {"__name__": "federation.example", "datetime": datetime})
"""
PATH_CALLS = """\
from pathlib import Path
Path().exists()
Path().rglob("*")
Path().walk()
Path().info.is_dir()
Path().walk(on_error=print)
Path().stat()
"""


def test_a_deprecated_call_fails_a_test():
    with pytest.raises(DeprecationWarning):
        exec(DEPRECATED_CALL)


def test_a_deprecated_call_fails_a_child_process():
    result = subprocess.run([sys.executable, "-c", DEPRECATED_CALL], capture_output=True, text=True)
    assert result.returncode == 1
    assert "DeprecationWarning" in result.stderr


def test_mypy_rejects_the_path_methods_that_hide_io_errors(tmp_path):
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nplugins = {PLUGIN_PATH}\n")
    command = [sys.executable, "-m", "mypy", "-c", PATH_CALLS]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "[hidden-io-error]" in line]
    assert [int(line.split(":")[1]) for line in errors] == [2, 3, 4, 5]
