"""`make` selects the project's Python, whichever version `python3` is."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def write_fake_python(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    """Return a checkout with a `bin` directory for PATH, whose `python3` version is too high."""
    shutil.copy(ROOT / ".python-version", tmp_path)
    write_fake_python(tmp_path / "bin" / "python3", "3.99")
    (tmp_path / "bin" / "cat").symlink_to(shutil.which("cat"))
    return tmp_path


def create_venv(checkout):
    script, variables = ROOT / "tools" / "create_venv.sh", {"PATH": str(checkout / "bin")}
    return subprocess.run([script], cwd=checkout, env=variables, capture_output=True, text=True)


def test_a_missing_python_prints_one_message_with_the_version_and_its_source(checkout):
    result = create_venv(checkout)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"needs Python {PYTHON_VERSION}" in message
    assert "install uv" in message


def test_only_an_environment_of_another_version_is_replaced(checkout):
    (checkout / "bin" / f"python{PYTHON_VERSION}").symlink_to(Path(sys.executable).resolve())
    write_fake_python(python := checkout / ".venv" / "bin" / "python", "3.11")
    assert create_venv(checkout).returncode == 0
    version_line = subprocess.check_output([python, "--version"], text=True)
    assert version_line.startswith(f"Python {PYTHON_VERSION}.")

    (marker := checkout / ".venv" / "installed").touch()
    assert create_venv(checkout).returncode == 0
    assert marker.exists()


@pytest.mark.parametrize(
    ("file_name", "template"),
    [
        ("pyproject.toml", 'requires-python = "=={}.*"'),
        ("deploy/Dockerfile", "FROM python:{}-"),
        ("docs/deployment.md", "python{} -m venv"),
        ("README.md", "python{} -m venv"),
    ],
)
def test_each_installation_route_selects_the_same_version(file_name, template):
    assert template.format(PYTHON_VERSION) in (ROOT / file_name).read_text()
