"""Time the same training on real hospitals' data: in mammofed, in plain loops, and in Flower."""

import csv
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
from PIL import Image

from benchmarks.environments import describe_peer, get_peer_interpreter, run_in_network_namespace
from federation.common.memory import reuse_freed_memory
from federation.formats.manifest import Manifest
from federation.worker.store.database import Store
from preprocessing.settings import Settings
from studies.demo.sources import find_directory_sources
from tests.harness.consortium import Consortium
from training import local
from training.aggregation.mean import compute_weighted_mean
from training.config import ModelSpec, TrainingConfig
from training.data.datasets import InMemoryDataset
from training.model_file import Weights, load_model

SETTINGS = {"learning_rate": 2e-3, "batch_size": 16, "schedule": "constant"}


def time_mammofed_run(consortium: Consortium, **settings: Any) -> dict[str, Any]:
    run = consortium.wait_for_run(consortium.launch_run(**settings), timeout=3600, poll_interval=2)
    launched_at, ended_at = (
        datetime.fromisoformat(run[name]) for name in ("launched_at", "ended_at")
    )
    return run | {"seconds": (ended_at - launched_at).total_seconds()}


def export_splits(
    consortium: Consortium, hospital_names: list[str], output_directory: Path
) -> None:
    """Write the frozen splits of `hospital_names` to `output_directory` as PNGs, for Flower."""
    manifests = [
        Manifest.model_validate_json(path.read_bytes())
        for path in (consortium.directory / "hub/files/manifests").iterdir()
    ]
    for name in hospital_names:
        directory = output_directory / name
        directory.mkdir(parents=True)
        with Store(consortium.directory / name) as store:
            splits = next(
                manifest.splits
                for manifest in manifests
                if "train" in manifest.splits and store.get_entry(manifest.splits["train"][0].image)
            )
            for split in ("train", "validation"):
                for row in splits[split]:
                    pixels = store.get_pixels(store.get_entry(row.image).content_hash, Settings())
                    Image.fromarray(pixels).save(directory / f"{row.image}.png")
                lines = [
                    "image,birads",
                    *(f"{row.image}.png,{row.label}" for row in splits[split]),
                ]
                (directory / f"{split}.csv").write_text("\n".join(lines))


@cache
def load_split(directory: Path, split: str) -> InMemoryDataset:
    rows = list(csv.DictReader((directory / f"{split}.csv").read_text().splitlines()))
    pixels = np.stack([np.asarray(Image.open(directory / row["image"])) for row in rows])
    return InMemoryDataset(pixels, [int(row["birads"]) for row in rows])


def train_one_round(
    directory: Path, weights: Weights, spec: ModelSpec, epoch_count: int, thread_count: int
) -> tuple[Weights, int]:
    torch.set_num_threads(thread_count)
    reuse_freed_memory()
    local.predict_probabilities(weights, spec, load_split(directory, "validation"))
    images = load_split(directory, "train")
    settings = TrainingConfig(epoch_count, SETTINGS["learning_rate"], SETTINGS["batch_size"], False)
    return local.train_weights(weights, spec, images, settings, 0)[0], len(images.labels)


def time_plain_training_loops(
    data_directory: Path, round_count: int, epoch_count: int, thread_count: int
) -> float:
    """Return the duration in seconds of `round_count` rounds, after one warm-up round.

    Each hospital has one process, which caches the hospital's images in memory.
    """
    weights, spec = load_model(data_directory / "model.safetensors")
    spawn_context = multiprocessing.get_context("spawn")
    pools = {
        directory: ProcessPoolExecutor(1, spawn_context)
        for directory in data_directory.iterdir()
        if directory.is_dir()
    }
    start_time = 0.0
    for round_index in range(round_count + 1):
        updates = [
            pool.submit(train_one_round, directory, weights, spec, epoch_count, thread_count)
            for directory, pool in pools.items()
        ]
        weights = compute_weighted_mean(update.result() for update in updates)
        if round_index == 0:
            start_time = time.monotonic()
    seconds = time.monotonic() - start_time
    for pool in pools.values():
        pool.shutdown()
    return seconds


def print_row(framework: str, round_count: int, seconds: float) -> None:
    click.echo(f"| {framework} | {round_count} | {seconds:.0f} | {seconds / round_count:.2f} |")


@click.command(help=__doc__)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    default="../shared/data/hospitals",
)
@click.option("--rounds", "round_count", default=50, show_default=True)
@click.option("--epochs", "epoch_count", default=2, show_default=True)
@click.option("--threads", "thread_count", default=1, show_default=True, help="At each hospital.")
@click.option(
    "--flower-rounds",
    "flower_round_count",
    default=50,
    show_default=True,
    help="Each takes a long while.",
)
def main(
    data_directory: Path,
    round_count: int,
    epoch_count: int,
    thread_count: int,
    flower_round_count: int,
) -> None:
    sources = find_directory_sources(data_directory)
    with tempfile.TemporaryDirectory() as temporary_directory:
        export_directory = Path(temporary_directory, "png")
        with Consortium(Path(temporary_directory)) as consortium:
            for source in sources:
                consortium.add_hospital(source.name, source.image_directory)
                consortium.start_worker(source.name, thread_count=thread_count)
            consortium.create_study_and_dataset(
                test_only=[source.name for source in sources if source.test_only]
            )
            default_run = time_mammofed_run(consortium)
            round_seconds = default_run["seconds"] / default_run["rounds"]
            click.echo(f"A round of the default preset takes {round_seconds:.2f} s.\n")
            mammofed_run = time_mammofed_run(
                consortium, rounds=round_count, local_epochs=epoch_count, **SETTINGS
            )
            export_splits(
                consortium,
                [source.name for source in sources if not source.test_only],
                export_directory,
            )
            (export_directory / "model.safetensors").write_bytes(
                consortium.download_model(default_run["id"])
            )
        click.echo("| | Rounds | Seconds | A round |\n|---|---|---|---|")
        print_row("mammofed", round_count, mammofed_run["seconds"])
        print_row(
            "Its training loops alone",
            round_count,
            time_plain_training_loops(export_directory, round_count, epoch_count, thread_count),
        )
        if flower_round_count:
            arguments = [
                "--data",
                export_directory,
                "--epochs",
                epoch_count,
                "--threads",
                thread_count,
            ]
            arguments += ["--rounds", flower_round_count]
            flower_result = run_in_network_namespace(
                get_peer_interpreter("flower"), "benchmarks.peers.flower_training", *arguments
            )
            print_row(
                f"{describe_peer('flower')}, SuperLink",
                flower_round_count,
                flower_result["seconds"],
            )


if __name__ == "__main__":
    main()
