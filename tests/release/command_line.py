"""Invoke the installed `mammofed` command in-process, so that torch is imported only once."""

import json
from importlib.metadata import entry_points

from click.testing import CliRunner


def load_main_command():
    return entry_points(group="console_scripts")["mammofed"].load()


def invoke_command(*arguments, **variables):
    return CliRunner().invoke(load_main_command(), list(map(str, arguments)), env=variables)


def get_command_output(*arguments):
    result = invoke_command(*arguments)
    assert result.exit_code == 0, f"{result.output}\n{result.exception!r}"
    return result.stdout


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
