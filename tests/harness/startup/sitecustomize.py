"""Apply pytest's warning filters in each process that a test starts.

`PYTHONWARNINGS` cannot do that, since its module field is not a regular expression.
"""

import builtins
import tomllib
import warnings
from pathlib import Path

pyproject = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())
for warning_filter in pyproject["tool"]["pytest"]["ini_options"]["filterwarnings"]:
    action, message, category, module = warning_filter.split(":")
    warnings.filterwarnings(action, message, getattr(builtins, category), module)
