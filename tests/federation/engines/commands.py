"""The command lines of the engines that tests run."""

import sys
from pathlib import Path

from tests.harness.docs import REPOSITORY_ROOT

TOY_COMMAND = [sys.executable, str(Path(__file__).with_name("toy.py")), "{vars}"]
FOREST_COMMAND = [sys.executable, str(REPOSITORY_ROOT / "examples/forest_engine.py")]
