"""Parsers for an engine's output files, which are untrusted input."""

import csv
import json
import logging
import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from federation.engines.errors import EngineError
from federation.protocol import MAX_METRICS, METRIC_NAME_PATTERN
from preprocessing.filesystem import is_regular_file, path_exists
from training.outcomes import Outcome

log = logging.getLogger(__name__)

Probabilities = NDArray[np.float32]

PREDICTIONS_FILE = "predictions.csv"
MAX_METRICS_BYTES = 1024 * 1024
MAX_BYTES_PER_PREDICTION = 1000


def read_metrics(path: Path) -> dict[str, float]:
    """Return the metrics in `path` that have a valid name and a finite value.

    A metric's `description` is dropped, because free text must not leave the hospital.
    """
    try:
        items = json.loads(_read_text(path, MAX_METRICS_BYTES))["evaluation_metrics"]
        metrics = {str(item["name"]): float(item["value"]) for item in items}
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise EngineError(
            "output_evaluation_results must contain an array evaluation_metrics of objects with a "
            f"name and a numeric value ({error!r})."
        ) from None
    valid_names = [
        name
        for name, value in metrics.items()
        if re.fullmatch(METRIC_NAME_PATTERN, name) and math.isfinite(value)
    ][:MAX_METRICS]
    if dropped_names := metrics.keys() - valid_names:
        log.warning("Invalid or excess engine metrics are not sent: %s", sorted(dropped_names))
    return {name: metrics[name] for name in valid_names}


def read_predictions(
    output_directory: Path, image_names: list[str], outcome: Outcome
) -> Probabilities | None:
    """Return a row of class probabilities for each of `image_names`.

    Returns `None` if `output_directory` has no `PREDICTIONS_FILE`.
    """
    path = output_directory / PREDICTIONS_FILE
    if not path_exists(path):
        return None
    max_bytes = MAX_BYTES_PER_PREDICTION * (len(image_names) + 1)
    reader = csv.DictReader(_read_text(path, max_bytes).splitlines())
    try:
        rows = {
            row["image"]: [float(row[str(label)]) for label in outcome.labels] for row in reader
        }
        probabilities = np.array([rows[name] for name in image_names], np.float32)
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        columns = ",".join(map(str, outcome.labels))
        raise EngineError(
            f"{PREDICTIONS_FILE} must have the columns image,{columns} and a row for each image "
            f"({error!r})."
        ) from None
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(axis=1), 1, atol=0.02)):
        raise EngineError(
            f"Each row of {PREDICTIONS_FILE} must contain {len(outcome.labels)} probabilities "
            "that sum to 1."
        )
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def _read_text(path: Path, max_bytes: int) -> str:
    if not is_regular_file(path) or path.stat().st_size > max_bytes:
        raise EngineError(
            f"The engine must write {path.name} as a regular file of at most {max_bytes:,} bytes."
        )
    return path.read_text("utf-8-sig", errors="replace")
