"""Test that every public name of release 0.2.1 still exists. Additional names are allowed."""

import csv
import io
import json

import click

from preprocessing.batch import find_images, process_many
from preprocessing.pipeline import process
from preprocessing.settings import Settings
from tests.harness.processes import run_mammofed
from tests.release.archives import load_json
from tests.release.command_line import (
    get_command_output,
    invoke_command,
    load_main_command,
    parse_json_lines,
)
from tests.release.comparison import assert_preserved

OUTPUTS = load_json("outputs.json")
SCHEMA_KEYWORDS = ("$ref", "type", "format", "operationId")


def list_schema_names(node, path=()):
    """Yield a path for every key, parameter, enum value and type in the OpenAPI `node`."""
    if isinstance(node, list):
        for item in node:
            # List order is not part of the interface: parameters are identified by name.
            label = (f"{item['in']}:{item['name']}",) if "in" in item else ()
            yield from list_schema_names(item, path + label)
        return
    for key, value in node.items():
        if key == "enum":
            yield from ((*path, key, repr(member)) for member in value)
        elif key in SCHEMA_KEYWORDS and isinstance(value, str):
            yield (*path, key, value)
        elif isinstance(value, dict):
            yield (*path, key)
            yield from list_schema_names(value, (*path, key))
        elif key in ("parameters", "allOf", "oneOf", "anyOf"):
            yield from list_schema_names(value, (*path, key))


def find_command_changes(recorded, command, path):
    parameters = [parameter.to_info_dict() for parameter in command.params]
    arguments = [details for details in parameters if details["param_type_name"] == "argument"]
    options = {
        name: details
        for details in parameters
        if details["param_type_name"] == "option"
        for name in details["opts"] + details["secondary_opts"]
    }
    if len(arguments) < len(recorded["arguments"]):
        yield f"{path} has {len(arguments)} arguments; expected {len(recorded['arguments'])}"
    for index, (expected, details) in enumerate(
        zip(recorded["arguments"], arguments, strict=False)
    ):
        yield from find_parameter_changes(expected, details, f"{path} argument {index}")
    for details in arguments[len(recorded["arguments"]) :]:
        if details["required"]:
            yield f"{path} has a new required argument, {details['name']}"
    for name, details in options.items():
        if name not in recorded["options"] and details["required"]:
            yield f"{path} has a new required option, {name}"
    for name, expected in recorded["options"].items():
        if name in options:
            yield from find_parameter_changes(expected, options[name], f"{path} {name}")
        else:
            yield f"{path} {name} is missing"
    for name, expected in recorded["commands"].items():
        if subcommand := command.get_command(click.Context(command), name):
            yield from find_command_changes(expected, subcommand, f"{path} {name}")
        else:
            yield f"{path} {name} is missing"


def find_parameter_changes(expected, details, path):
    for choice in set(expected["choices"]) - set(details["type"].get("choices", [])):
        yield f"{path} has lost the choice {choice!r}"
    if details["required"] and not expected["required"]:
        yield f"{path} has become required"
    for key in ("nargs", "multiple", "is_flag", "envvar", "default"):
        if expected[key] is not None:
            actual = json.loads(json.dumps(details.get(key), default=str))
            if actual != expected[key]:
                yield f"{path} has {key}={actual!r}; expected {expected[key]!r}"


def test_openapi_schema_preserves_every_name(tmp_path):
    output = run_mammofed(
        "manage", "spectacular", "--format", "openapi-json", MAMMOFED_HOME=tmp_path
    )
    expected_names = set(list_schema_names(load_json("openapi.json")))
    missing_names = expected_names - set(list_schema_names(json.loads(output)))
    assert expected_names
    assert sorted(" ".join(name) for name in missing_names) == []


def test_command_line_preserves_every_command_option_choice_and_default():
    assert list(find_command_changes(load_json("cli.json"), load_main_command(), "mammofed")) == []


def test_labels_command_prints_the_same_columns_first(fixture_directory):
    table_file = fixture_directory / "inputs" / "east-labels.xlsx"
    output = get_command_output("labels", table_file, *OUTPUTS["table_options"])
    expected_rows = list(csv.reader(io.StringIO(OUTPUTS["labels"])))
    column_count = len(expected_rows[0])
    assert [row[:column_count] for row in csv.reader(io.StringIO(output))] == expected_rows


def test_preprocess_command_writes_the_same_files_and_report(fixture_directory, tmp_path):
    get_command_output(
        "preprocess", fixture_directory / "inputs" / "samples", "--out", tmp_path, "--jobs", 1
    )
    assert set(OUTPUTS["preprocess_files"]) <= {path.name for path in tmp_path.iterdir()}
    report = parse_json_lines((tmp_path / "report.jsonl").read_text())
    assert_preserved(OUTPUTS["preprocess_report"], report, tolerance=5e-4)


def test_documented_imports_reproduce_the_recorded_report(fixture_directory):
    sample_directory = fixture_directory / "inputs" / "samples"
    results = dict(process_many(find_images(sample_directory), Settings(size=256)))
    for line in OUTPUTS["preprocess_report"]:
        result = results[sample_directory / line["file"]]
        assert result.status == line["status"]
        assert len([finding.detail for finding in result.findings]) == len(line["findings"])
    first_path = next(iter(results))
    assert process(first_path).pixel_hash == results[first_path].pixel_hash
    assert Settings(size=256).key != Settings(size=128).key


def test_engine_receives_every_variable_of_the_contract(tmp_path):
    copy_variables = ["sh", "-c", f'cp "$PLATFORM_VARS" {tmp_path}/variables.json']
    invoke_command("engine", "check", "--", *copy_variables)
    variables = json.loads((tmp_path / "variables.json").read_text())
    assert set(OUTPUTS["engine_variables"]) <= set(variables)
