"""Time rounds without training in mammofed, with the options and output of the peers' scripts.

Only training is stubbed. Celery, leases, hashing, validation records, the egress log and the
checkpoint's fsync all run unmodified.
"""

import json
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from benchmarks.peers import common
from federation.common.files import write_content_addressed
from preprocessing.phantoms import write_hospital
from tests.harness.consortium import Consortium
from tests.harness.processes import BackgroundProcess
from training.model_file import load_model, serialise_model


def start_hospitals(consortium: Consortium, hospital_count: int) -> None:
    image_directory = consortium.directory / "images"
    write_hospital(image_directory, "phantom-east", seed=0, patient_count=9)
    for index in range(hospital_count):
        name = f"h{index}"
        consortium.add_hospital(name, image_directory, "--min-patients", 1)
        log_file = consortium.directory / f"{name}.log"
        program = [sys.executable, "-m", "benchmarks.idle_worker"]
        consortium.enter_context(
            BackgroundProcess(log_file, consortium.directory / name, index, program=program)
        )
    consortium.create_study_and_dataset()


def create_run_with_model_size(
    consortium: Consortium, database: sqlite3.Connection, megabytes: float
) -> int:
    """Complete a run, replace its checkpoint with a model of `megabytes`, and return its id."""
    run_id = consortium.wait_for_run(consortium.launch_run(rounds=1))["id"]
    directory = consortium.directory / "hub/files/runs" / str(run_id)
    (checkpoint_hash,) = database.execute(
        "SELECT sha256 FROM runs_checkpoint WHERE run_id = ? AND round = 1", [run_id]
    ).fetchone()
    _, spec = load_model(directory / checkpoint_hash)
    model_file = write_content_addressed(
        directory, serialise_model(common.generate_random_model(megabytes), spec)
    )
    with database:
        database.execute(
            "UPDATE runs_checkpoint SET sha256 = ? WHERE run_id = ? AND round = 1",
            [model_file.name, run_id],
        )
    return run_id


def sample_hub_memory_during_run(
    consortium: Consortium, database: sqlite3.Connection, run_id: int
) -> dict[int, int]:
    """Wait until `run_id` ends; return the hub's RSS in megabytes at every hundredth round."""
    memory_by_round: dict[int, int] = {}
    while True:
        time.sleep(0.2)
        query = "SELECT rounds_completed, ended_at, error FROM runs_run WHERE id = ?"
        completed_round_count, ended_at, error = database.execute(query, [run_id]).fetchone()
        sample_round = completed_round_count // 100 * 100
        if sample_round not in memory_by_round:
            rss_by_pid = common.read_process_tree_rss([consortium.hub.process.pid])
            memory_by_round[sample_round] = sum(rss_by_pid.values()) // 10**6
        if error:
            sys.exit(error)
        if ended_at:
            return memory_by_round


def main() -> None:
    options = common.parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        os.environ[common.TIMESTAMP_DIRECTORY_VARIABLE] = directory
        with (
            Consortium(Path(directory)) as consortium,
            closing(sqlite3.connect(f"{directory}/hub/hub.sqlite3")) as database,
        ):
            start_hospitals(consortium, options.hospitals)
            base_run_id = create_run_with_model_size(consortium, database, options.megabytes)
            Path(directory, "training").unlink()
            with common.PeakMemoryMonitor(lambda: [consortium.hub.process.pid]) as memory_monitor:
                submitted_at = time.monotonic()
                path = f"datasets/{consortium.dataset_id}/runs/"
                run = consortium.post_json(path, start_from=base_run_id, rounds=options.rounds)
                run_id = run["id"]
                memory_by_round = sample_hub_memory_during_run(consortium, database, run_id)
            query = (
                "SELECT created_at FROM runs_checkpoint WHERE run_id = ? AND round ORDER BY round"
            )
            checkpoint_times = [
                datetime.fromisoformat(created_at)
                for (created_at,) in database.execute(query, [run_id])
            ]
        measurements = {
            "round_seconds": [
                (later - earlier).total_seconds() for earlier, later in pairwise(checkpoint_times)
            ],
            "launch_seconds": common.read_timestamps("training")[0] - submitted_at,
            "server_megabytes": memory_monitor.megabytes,
            "memory_by_round": memory_by_round,
        }
    print(json.dumps(measurements))


if __name__ == "__main__":
    main()
