"""Extract examples from docs/, so that tests run exactly the documented code."""

import re
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]


def read_code_block(page, language):
    """Return the first fenced code block of `language` in docs/`page`."""
    text = (REPOSITORY_ROOT / "docs" / page).read_text()
    return re.search(rf"```{language}\n(.*?)```", text, re.S)[1]
