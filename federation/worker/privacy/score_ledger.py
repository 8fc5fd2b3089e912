"""The worker's durable record of the image sets on which it has released each model's scores."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from training.evaluation.counts import Probabilities
from training.evaluation.disclosure import Observation, ScoredSet

LEDGER_FILE = "scores.sqlite3"
LOCK_TIMEOUT_SECONDS = 60
# A negligible training step changes a file's hash, so a model is also identified by its
# probabilities for the first `PROBE_COUNT` images of a request.
PROBE_COUNT = 32
MAX_PROBABILITY_DIFFERENCE = 1e-3

_SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (key TEXT PRIMARY KEY, probe_images TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS image_sets (key TEXT PRIMARY KEY, sets TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS releases (
    id INTEGER PRIMARY KEY, request TEXT NOT NULL, model TEXT NOT NULL, probabilities BLOB,
    image_sets TEXT NOT NULL, UNIQUE (request, model, image_sets)
);
"""


@dataclass(frozen=True)
class ScoreRequest:
    key: str  # Equal for two requests that have the same images, labels and slices.
    model: str  # The SHA-256 of the model's file.
    images: Sequence[str]  # Sorted.
    probabilities: Probabilities | None  # One row per entry of `images`.


class ScoreLedger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def list_earlier_sets(self, request: ScoreRequest) -> list[ScoredSet]:
        """Return the image sets on which the model of `request` has been scored.

        If `request` is a repeat, return only the sets that preceded its first release, so that its
        result is unchanged. Each later release was checked against that result.
        """
        releases = sorted(self._find_model_releases(request))
        set_keys: dict[str, None] = {}
        for _, request_key, set_key in releases:
            if request_key == request.key:
                break
            set_keys[set_key] = None
        return [scored_set for key in set_keys for scored_set in self._load_sets(key)]

    def record_release(self, request: ScoreRequest, scored_sets: Sequence[ScoredSet]) -> None:
        sets_json = json.dumps([list(scored_set.items()) for scored_set in scored_sets])
        set_key = hashlib.sha256(sets_json.encode()).hexdigest()
        probe_bytes = None
        if request.probabilities is not None:
            probe_bytes = request.probabilities[:PROBE_COUNT].astype("<f4").tobytes()
        execute = self._connection.execute
        probe_images = " ".join(request.images[:PROBE_COUNT])
        execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", (request.key, probe_images))
        execute("INSERT OR IGNORE INTO image_sets VALUES (?, ?)", (set_key, sets_json))
        execute(
            "INSERT OR IGNORE INTO releases VALUES (NULL, ?, ?, ?, ?)",
            (request.key, request.model, probe_bytes, set_key),
        )

    def _find_model_releases(self, request: ScoreRequest) -> set[tuple[int, str, str]]:
        """Return the id, request key and set key of each release of the model of `request`."""
        execute = self._connection.execute
        releases = set(
            execute("SELECT id, request, image_sets FROM releases WHERE model = ?", [request.model])
        )
        if request.probabilities is None:
            return releases
        index_by_image = {image: index for index, image in enumerate(request.images)}
        for request_key, probe_text in execute("SELECT key, probe_images FROM requests").fetchall():
            indices = np.array([index_by_image.get(image, -1) for image in probe_text.split()])
            is_shared = indices >= 0
            if not is_shared.any():
                continue
            rows = execute(
                "SELECT id, image_sets, probabilities FROM releases "
                "WHERE request = ? AND length(probabilities) = ?",
                (request_key, 4 * len(indices) * request.probabilities.shape[1]),
            ).fetchall()
            if not rows:
                continue
            probes = np.frombuffer(b"".join(row[2] for row in rows), "<f4")
            probes = probes.reshape(len(rows), len(indices), -1)[:, is_shared]
            differences = np.abs(probes - request.probabilities[indices[is_shared]]).max(
                axis=(1, 2)
            )
            for row_index in np.flatnonzero(differences <= MAX_PROBABILITY_DIFFERENCE):
                release_id, set_key, _ = rows[row_index]
                releases.add((release_id, request_key, set_key))
        return releases

    def _load_sets(self, set_key: str) -> list[ScoredSet]:
        cursor = self._connection.execute("SELECT sets FROM image_sets WHERE key = ?", [set_key])
        return [
            {Observation(*observation): patient for observation, patient in items}
            for items in json.loads(cursor.fetchone()[0])
        ]


@contextmanager
def open_score_ledger(data_directory: Path) -> Iterator[ScoreLedger]:
    """Yield the ledger in one write transaction, which commits unless the block raises."""
    path = data_directory / LEDGER_FILE
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection, connection:
        connection.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
        yield ScoreLedger(connection)
