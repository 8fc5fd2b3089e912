from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from federation.hospitals.models import Hospital


class Severity(StrEnum):
    ACTION_REQUIRED = "act"
    """The finding can bias the model or its metrics."""
    NOTE = "note"
    HANDLED = "handled"


@dataclass(frozen=True)
class HarmonisationFinding:
    code: str
    severity: Severity
    hospital: Hospital
    title: str
    evidence: str
    advice: str
    gallery_query: str = ""
    """The query string that filters the gallery of `hospital` to the affected images."""


def format_list(items: Iterable[object]) -> str:
    """Join the non-empty `items` as English text: "a, b and c"."""
    *leading_items, last_item = map(str, items)
    if not leading_items:
        return last_item
    return f"{', '.join(leading_items)} and {last_item}"
