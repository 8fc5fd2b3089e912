"""Record the command line's interface, and the output of the commands that need no hub."""

import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import click
from scenario import TABLE_OPTIONS

from federation.cli import main
from tests.rig.processes import MAMMOFED, mammofed
from training.spec import Network
from training.weights import dump_model, load_model


def describe_command(command=main):
    context = click.Context(command)
    description = {"arguments": [], "options": {}, "commands": {}}
    for parameter in command.params:
        details = parameter.to_info_dict()
        entry = {
            key: details.get(key) for key in ("required", "nargs", "multiple", "is_flag", "envvar")
        }
        entry["choices"] = details["type"].get("choices", [])
        entry["default"] = None if callable(details["default"]) else details["default"]
        if isinstance(parameter, click.Argument):
            description["arguments"].append(entry)
        else:
            description["options"] |= dict.fromkeys(
                parameter.opts + parameter.secondary_opts, entry
            )
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            description["commands"][name] = describe_command(command.get_command(context, name))
    return description


def write_models(directory, model_files):
    directory.mkdir()
    for name, content in model_files.items():
        (directory / f"{name}.safetensors").write_bytes(content)
    # Fine-tuning would make 45 MB incompressible, so this file uses a frozen run's weights.
    weights, spec = load_model(directory / "pretrained.safetensors")
    fine_tuned = dump_model(weights, replace(spec, network=Network.FINE_TUNED))
    (directory / "fine_tuned.safetensors").write_bytes(fine_tuned)
    # Likewise, an unharmonised run would add every image to each store a second time.
    weights, spec = load_model(directory / "small.safetensors")
    per_image = replace(spec.normalisation, offset=0.0, scale=1.0, per_image=True)
    unharmonised = dump_model(weights, replace(spec, harmonised=False, normalisation=per_image))
    (directory / "unharmonised.safetensors").write_bytes(unharmonised)
    assert {load_model(path)[1].network for path in directory.iterdir()} == set(Network)


def record_predictions(model_directory, sample_directory):
    predictions = {}
    for path in sorted(model_directory.iterdir()):
        lines = parse_json_lines(mammofed("predict", path, sample_directory))
        outputs = [
            tuple(line["probabilities"].values()) for line in lines if "probabilities" in line
        ]
        assert len(set(outputs)) == len(outputs) > 1, f"{path.name} gives {outputs}."
        predictions[path.stem] = lines
    return predictions


def record_outputs(input_directory):
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        mammofed("preprocess", input_directory / "samples", "--out", directory)
        file_names = sorted(path.name for path in directory.iterdir())
        report = parse_json_lines((directory / "report.jsonl").read_text())
        # The check fails, since this engine only copies its variables.
        copy_variables = ["sh", "-c", f'cp "$PLATFORM_VARS" {directory}/variables.json']
        subprocess.run([*MAMMOFED, "engine", "check", "--", *copy_variables], capture_output=True)
        engine_variables = json.loads((directory / "variables.json").read_text())
    return {
        "table_options": TABLE_OPTIONS,
        "labels": mammofed("labels", input_directory / "east-labels.xlsx", *TABLE_OPTIONS),
        "preprocess_files": file_names,
        "preprocess_report": report,
        "engine_variables": sorted(engine_variables),
    }


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
