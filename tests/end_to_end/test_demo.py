import json
import os
import re
import signal
import sqlite3
from pathlib import Path

import httpx2
import numpy as np
import pytest
import torch

from federation.formats.manifest import Manifest
from federation.worker.store.database import Store
from preprocessing.settings import Settings
from studies.demo.main import compute_worker_thread_count
from tests.end_to_end.browser_actions import click_link, sign_in
from tests.harness.processes import BackgroundProcess, is_running
from tests.harness.waiting import wait_until
from training import local
from training.config import TrainingConfig, compute_cosine_learning_rate, compute_job_seed
from training.data.datasets import InMemoryDataset
from training.local import build_initial_weights
from training.model_file import load_model

ROUND_COUNT, SEED = 12, 7


@pytest.fixture(scope="module")
def headless_demo(hospitals, tmp_path_factory):
    """Run a demo, killing each type of process once; return its data directory and run JSON."""
    directory = tmp_path_factory.mktemp("demo")
    options = ["--home", directory / "home", "--headless", "--rounds", ROUND_COUNT, "--seed", SEED]
    process_patterns = ["sites/east", "web_server", "redis-server|valkey", "celery_worker"]
    with BackgroundProcess(directory / "log", "demo", "--data", hospitals, *options) as demo:
        for pattern in process_patterns:
            round_count = demo.log.read_text().count("Round ")
            wait_until(
                lambda previous_count=round_count: (
                    demo.log.read_text().count("Round ") > previous_count
                ),
                120,
            )
            (pid,) = (pid for pid, line in demo.list_children().items() if re.search(pattern, line))
            os.kill(pid, signal.SIGKILL)
        assert demo.process.wait(120) == 0
    output = demo.log.read_text()
    assert output.count("restarting it") == len(process_patterns)
    return directory / "home", json.loads(output.splitlines()[-1])


def load_training_split(data_directory, name):
    with sqlite3.connect(data_directory / "hub" / "hub.sqlite3") as hub:
        (sha256,) = hub.execute(
            "SELECT manifest_hash FROM datasets_datasetpartition JOIN hospitals_hospital h"
            " ON h.id = hospital_id WHERE name = ?",
            [name],
        ).fetchone()
    manifest = Manifest.model_validate_json(
        (data_directory / "hub/files/manifests" / sha256).read_bytes()
    )
    store, rows = Store(data_directory / "sites" / name), manifest.splits["train"]
    pixels = [store.get_pixels(store.get_entry(row.image).content_hash, Settings()) for row in rows]
    return InMemoryDataset(np.stack(pixels), [row.label for row in rows])


def test_headless_demo_prints_a_run_that_outperforms_the_majority_baseline(headless_demo):
    _, run = headless_demo
    assert (run["state"], run["rounds_completed"]) == ("completed", ROUND_COUNT)
    assert list(run["test"]) == ["east", "north", "west"]
    for name in ("east", "north"):
        assert run["test"][name]["f1_weighted"] > run["test"][name]["majority_f1_weighted"]


def test_distributed_fedavg_equals_single_process_fedavg(headless_demo):
    data_directory, run = headless_demo
    federated_weights, spec = load_model(Path(run["model_file"]))
    splits = {name: load_training_split(data_directory, name) for name in ("east", "north")}
    image_counts = [len(split.labels) for split in splits.values()]
    assert image_counts[0] != image_counts[1]

    pixels = np.concatenate(
        [split.load_batch(range(len(split.labels))) for split in splits.values()]
    )
    breast_pixels = pixels[pixels > 0] / 65535
    assert spec.normalisation.offset == pytest.approx(breast_pixels.mean())
    assert spec.normalisation.scale == pytest.approx(breast_pixels.std())

    torch.set_num_threads(compute_worker_thread_count(training_hospital_count=2))
    weights = build_initial_weights(spec, SEED)
    for round_number in range(1, run["chosen_round"] + 1):
        learning_rate = compute_cosine_learning_rate(
            run["learning_rate"], round_number, ROUND_COUNT
        )
        settings = TrainingConfig(
            run["local_epochs"], learning_rate, run["batch_size"], run["augment"]
        )
        updates = [
            local.train_weights(
                weights, spec, split, settings, compute_job_seed(SEED, round_number, name)
            )[0]
            for name, split in splits.items()
        ]
        weights = {
            key: np.average(
                [update[key].astype(float) for update in updates], 0, image_counts
            ).astype(np.float32)
            for key in weights
        }
    for key, tensor in weights.items():
        np.testing.assert_array_equal(federated_weights[key], tensor)


def test_demo_accepts_printed_credentials_and_exits_on_sigint(tmp_path, open_tab, check_page):
    with BackgroundProcess(tmp_path / "log", "demo", "--home", tmp_path / "home") as demo:
        output = demo.wait_for_output("Ctrl-C")
        url = re.search(r"mammofed is at (\S+)", output)[1]
        page = open_tab(url)
        sign_in(page, "coordinator", re.search(r"  coordinator +(\S+)", output)[1])
        check_page(page, "studies")
        click_link(page, "Phantoms, seed 0")
        assert page.get_by_text("Generated phantoms").count() == 3
        assert page.get_by_text("Accepted", exact=True).count() == 3

        def list_all_children():
            # The seventh child is an export or the repository's worker, with gaps between them.
            children = demo.list_children()
            return children if len(children) >= 7 else None

        children = wait_until(list_all_children, 60)
        assert len(children) >= 7
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(30) == 0
    assert not any(map(is_running, children))
    with pytest.raises(httpx2.ConnectError):
        httpx2.get(url, trust_env=False)


def test_demo_reuses_its_data_directory_and_children_exit_after_sigkill(
    headless_demo, hospitals, tmp_path
):
    data_directory, _ = headless_demo
    arguments = ["demo", "--data", hospitals, "--home", data_directory, "--seed", SEED]
    with BackgroundProcess(tmp_path / "log", *arguments) as demo:
        output = demo.wait_for_output("Ctrl-C")
        url, token = re.search(r"is at (\S+).*API token: (\S+)", output, re.S).groups()
        headers = {"Authorization": f"Bearer {token}"}
        runs = httpx2.get(f"{url}/api/v1/studies/1/runs/", headers=headers, trust_env=False).json()
        assert [run["state"] for run in runs["results"]] == ["completed"]
        children = demo.list_children()
        demo.process.kill()
    assert wait_until(lambda: not any(map(is_running, children)), 10)
