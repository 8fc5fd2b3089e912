"""The hub never serves or copies a stored file that is missing or corrupt."""

import json
import subprocess
from pathlib import Path

import pytest
from django.conf import settings
from safetensors import safe_open

from federation.jobs import input_files
from studies.registry import onnx_cache
from studies.runs.orchestration.checkpoints import export_best_model
from studies.runs.services import launch_run

DAMAGE_FUNCTIONS = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:-100] + bytes(100)),
    "missing": Path.unlink,
}


@pytest.fixture
def run(federation):
    return federation.complete_run(federation.launch_run(federation.add_hospital(), rounds=1))


def test_damaged_model_is_reported_instead_of_served(federation, api, client, users, run):
    with safe_open(export_best_model(run), framework="numpy") as file:
        assert "checksum" in json.loads(file.metadata()["mammofed"])
    model = api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Pilot"}).json()
    client.force_login(users.coordinator)
    for path, route in [
        (run.best_checkpoint.path, f"runs/{run.pk}/model/"),
        (run.version.path, f"models/{model['id']}/as/safetensors/"),
        (run.version.path, f"models/{model['id']}/as/onnx/"),
    ]:
        content = path.read_bytes()
        for damage_file in DAMAGE_FUNCTIONS.values():
            damage_file(path)
            response = api.get(f"/api/v1/{route}")
            assert response.status_code == 409
            assert str(path.relative_to(settings.FILES_ROOT)) in response.json()["detail"]
            page = client.get(f"/{route}", follow=True, SERVER_NAME="localhost")
            assert path.name in page.text
            path.write_bytes(content)

    DAMAGE_FUNCTIONS["zeroed"](run.best_checkpoint.path)
    child_run = launch_run(dataset=run.dataset, actor=users.coordinator, rounds=1, start_from=run)
    federation.complete_run(child_run)
    assert child_run.state == "failed"
    assert run.best_checkpoint.sha256 in child_run.error


def test_damaged_onnx_file_is_converted_again(tmp_path, monkeypatch):
    def write_onnx_file(command, **_):
        Path(command[-1]).write_bytes(b"graph")

    monkeypatch.setattr(subprocess, "run", write_onnx_file)
    monkeypatch.setattr(onnx_cache, "require_intact_files", lambda _: None)
    onnx_cache.get_or_create_onnx_file(tmp_path / "model").write_bytes(b"gra")
    assert onnx_cache.get_or_create_onnx_file(tmp_path / "model").read_bytes() == b"graph"


@pytest.mark.parametrize(
    ("damage", "is_large"), [("truncated", False), ("missing", False), ("zeroed", True)]
)
def test_damaged_checkpoint_is_attributed_to_the_hub(federation, monkeypatch, damage, is_large):
    if is_large:
        monkeypatch.setattr(input_files, "MAX_VERIFIED_TRAINING_INPUT_BYTES", 0)
    east = federation.add_hospital()
    run = federation.launch_run(east)
    federation.advance_run(run)
    DAMAGE_FUNCTIONS[damage](run.checkpoints.get().path)
    federation.advance_run(run)
    assert run.state == "failed"
    assert "The hub's own copy" in run.error
    assert "network" not in run.error
    # A worker reports a failure only if it has received the damaged file.
    assert east.hospital.egress_records.filter(kind="failure").exists() == is_large
