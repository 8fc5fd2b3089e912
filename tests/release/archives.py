"""Read the fixtures that `capture` wrote with release 0.2.1."""

import json
import tarfile
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "0.2.1"
# The directory in which the fixtures were captured; the stored paths start with it.
CAPTURED_DIRECTORY = "/srv/mammofed-release/fixtures"


def load_json(name):
    return json.loads((FIXTURE_DIRECTORY / name).read_text())


def extract_archive(name, output_directory):
    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz", "r:xz") as archive:
        archive.extractall(output_directory, filter="data")
