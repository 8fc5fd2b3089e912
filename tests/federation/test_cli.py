import subprocess
import sys

import pytest
from click.testing import CliRunner

from federation.cli import COMMANDS, main


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "manage"])
def test_every_command_prints_help(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert (result.exit_code, result.output[:6]) == (0, "Usage:")


@pytest.mark.parametrize(
    ("module", "forbidden_modules"),
    [
        ("federation.cli", "django torch numpy celery"),
        ("federation.worker.service", "django.conf django.db"),
    ],
)
def test_module_does_not_import_unneeded_dependencies(module, forbidden_modules):
    script = f"import sys, {module}; print(*set(sys.modules) & set({forbidden_modules.split()}))"
    assert subprocess.check_output([sys.executable, "-c", script], env={}).strip() == b""


def test_enrolment_has_no_default_preview_policy(tmp_path):
    result = CliRunner().invoke(main, ["enrol", "http://localhost", "t", "--images", tmp_path])
    assert "Missing option '--previews'" in result.output


def test_unenrolled_worker_prints_the_enrol_command(tmp_path):
    result = CliRunner().invoke(main, ["worker", "--home", tmp_path])
    assert "Run `mammofed enrol` first" in result.output


def test_demo_reports_a_hospital_without_a_label_table(tmp_path):
    (tmp_path / "data" / "porto").mkdir(parents=True)
    arguments = ["demo", "--data", tmp_path / "data", "--home", tmp_path / "home"]
    assert "porto needs one label table" in CliRunner().invoke(main, arguments).output
