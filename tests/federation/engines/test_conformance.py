import json

import pytest
from click.testing import CliRunner

from federation.cli import main
from tests.federation.engines.commands import FOREST_COMMAND, TOY_COMMAND
from tests.harness.processes import is_running
from tests.harness.waiting import wait_until


def run_engine_check(tmp_path, command_line, *options, **engine_settings):
    settings_path = tmp_path / "settings.json"
    settings_path.write_text(json.dumps(engine_settings))
    return CliRunner().invoke(
        main, ["engine", "check", "--settings", str(settings_path), *options, "--", *command_line]
    )


def test_example_engine_passes_all_checks(tmp_path):
    result = run_engine_check(tmp_path, FOREST_COMMAND, trees=3)
    assert result.exit_code == 0
    assert result.output.count("ok  ") == 7


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        ("unready", "/api/ping returned status 503"),
        ("die", "exited with status 3"),
        ("fail", "failed in training_from_scratch: Jo Smith"),
        ("link", "contains a link"),
        # The toy engine does not implement `merging_models`.
        (None, "output_model is invalid. The model directory is empty"),
    ],
)
def test_check_reports_the_engine_fault(tmp_path, fault, expected_message):
    result = run_engine_check(tmp_path, TOY_COMMAND, fault=fault)
    assert result.exit_code == 1, result.output
    assert expected_message in result.output


def test_timeout_kills_the_engine_and_its_child_processes(tmp_path):
    pid_path = tmp_path / "pid"
    result = run_engine_check(
        tmp_path, TOY_COMMAND, "--timeout", "4", fault="hang", pid=str(pid_path)
    )
    assert "training_from_scratch took over 4 s" in result.output
    assert wait_until(lambda: not is_running(pid_path.read_text()))
