"""The record of one reason to exclude, flag or annotate an image."""

from dataclasses import dataclass

from preprocessing.arrays import BoundingBox
from preprocessing.reasons import Reason


@dataclass(frozen=True)
class QualityIssue:
    """A reason code and its explanation. `detail` never quotes free text from the file.

    The field names are stored as JSON keys in `report.jsonl` and a worker's `store.sqlite3`.
    """

    reason: Reason
    detail: str
    box: BoundingBox | None = None  # Relative to the source image.
