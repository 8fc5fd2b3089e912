"""Regenerate `tests/release/fixtures/0.2.1` from phantoms, with that release's own installation.

    git clone . RELEASE && git -C RELEASE checkout 2c0cb97
    make -C RELEASE PYTHON=python3.11 .venv/installed-dev
    PYTHONPATH=tests/release RELEASE/.venv/bin/python tests/release/capture

Requires PostgreSQL 15, whose dumps every later version reads, and permission to create
/srv/mammofed-release. That path is stored in the fixtures, and the tests replace it.

These modules import the release's packages and its `tests.rig`, not this checkout's. They must use
the release's names, and run on Python 3.11.
"""

import json
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from archives import check_no_local_paths, write_archive
from commands import describe_command, record_outputs, record_predictions, write_models
from deployment import capture_deployment
from inputs import write_backbone, write_inputs

RELEASE = "0.2.1"
CAPTURE_DIRECTORY = Path("/srv/mammofed-release")
FIXTURE_DIRECTORY = Path(__file__).resolve().parents[1] / "fixtures" / RELEASE


def capture_release():
    if version("mammofed") != RELEASE or sys.version_info[:2] != (3, 11):
        sys.exit(f"Run this with mammofed {RELEASE} on Python 3.11.")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["OMP_NUM_THREADS"] = "1"
    CAPTURE_DIRECTORY.mkdir()
    staging_directory = CAPTURE_DIRECTORY / "fixtures"
    input_directory = staging_directory / "inputs"
    model_directory = staging_directory / "models"
    backbone_directory = CAPTURE_DIRECTORY / "backbone"
    write_inputs(input_directory)
    write_backbone(backbone_directory)
    for database in ("sqlite", "postgresql"):
        model_files, schema = capture_deployment(
            database, CAPTURE_DIRECTORY / database, staging_directory, backbone_directory
        )
    write_models(model_directory, model_files)

    FIXTURE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    write_json("openapi.json", schema)
    write_json("cli.json", describe_command())
    write_json("outputs.json", record_outputs(input_directory))
    write_json("predictions.json", record_predictions(model_directory, input_directory / "samples"))
    for name, directory_names in {
        "inputs": ["inputs"],
        "models": ["models"],
        "deployments": ["sqlite", "postgresql"],
    }.items():
        write_archive(FIXTURE_DIRECTORY / f"{name}.tar.xz", staging_directory, directory_names)
    shutil.rmtree(CAPTURE_DIRECTORY)


def write_json(name, value):
    path = FIXTURE_DIRECTORY / name
    path.write_text(json.dumps(value, indent=1) + "\n")
    check_no_local_paths(path)


if __name__ == "__main__":
    capture_release()
