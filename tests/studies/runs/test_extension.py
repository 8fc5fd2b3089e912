"""A new trainer or strategy needs one class and one table entry."""

import json
from contextlib import suppress

import pytest
from click.testing import CliRunner
from pydantic import ValidationError
from torch import nn

from federation.cli import main
from studies.runs.models import Run
from training.model_file import load_model
from training.strategies.base import Strategy
from training.strategies.table import STRATEGIES
from training.trainers.network import NetworkTrainer
from training.trainers.table import TRAINERS


class LinearTrainer(NetworkTrainer):
    name = "linear"

    def build_network(self, output_count):
        return nn.Sequential(nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(16, output_count))


class FedAvgM(Strategy):
    """FedAvg with server momentum (Hsu et al. 2019)."""

    name = "fedavg_with_server_momentum"
    label = "FedAvgM"

    def compute_next_model(self, mean_weights, load_previous_weights, state):
        previous_weights = load_previous_weights()
        velocity = {
            name: 0.9 * state.get(name, 0) + mean_weights[name] - previous
            for name, previous in previous_weights.items()
        }
        return {name: previous_weights[name] + velocity[name] for name in velocity}, velocity


@pytest.fixture
def east_worker(federation):
    return federation.add_hospital("east")


@pytest.fixture
def dataset(federation, east_worker):
    return federation.freeze_dataset(
        federation.create_study(east_worker, federation.add_hospital("north"))
    )


def test_new_trainer_launches_from_the_form_and_its_model_predicts(
    federation, east_worker, dataset, api, client, users, monkeypatch
):
    monkeypatch.setitem(TRAINERS, LinearTrainer.name, LinearTrainer)
    client.force_login(users.coordinator)
    url = f"/datasets/{dataset.pk}/launch/?trainer=linear"
    form = client.get(url).context["form"]
    values = {field.name: field.value() for field in form if field.value() is not None}
    client.post(url, values | {"rounds": 2})
    run = federation.complete_run(Run.objects.get())

    body = api.get(f"/api/v1/runs/{run.pk}/").json()
    assert (body["state"], body["trainer"]) == ("completed", "linear")
    assert list(body["test"]) == ["east", "north"]
    assert "<strong>linear</strong>" in client.get(run.get_absolute_url()).text
    model_path = run.best_checkpoint.path
    assert load_model(model_path)[0].keys() == {"2.weight", "2.bias"}
    output = (
        CliRunner()
        .invoke(main, ["predict", str(model_path), str(east_worker.image_directory)])
        .stdout
    )
    assert any("probabilities" in json.loads(line) for line in output.splitlines())


def test_new_strategy_launches_over_rest_and_persists_its_state(
    federation, dataset, api, monkeypatch
):
    monkeypatch.setitem(STRATEGIES, FedAvgM.name, FedAvgM)
    hashes = {}
    for strategy in ("fedavg", FedAvgM.name):
        settings = {"strategy": strategy, "rounds": 2}
        run_id = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", settings).json()["id"]
        run = federation.complete_run(Run.objects.get(pk=run_id))
        assert run.state == "completed"
        hashes[strategy] = run.checkpoints.values_list("sha256", "state_sha256").get(round=2)
    assert hashes[FedAvgM.name][0] != hashes["fedavg"][0]
    assert hashes[FedAvgM.name][1]


@pytest.mark.parametrize(
    "settings",
    [
        {"trainer": "resnet18_frozen", "preset": "paper"},
        {"trainer": "resnet18_frozen", "preset": "pretrained", "fine_tune": True},
    ],
)
def test_trainer_that_contradicts_the_preset_is_rejected(dataset, api, settings):
    response = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", settings)
    assert response.status_code == 409
    assert "but trainer is resnet18_frozen" in response.json()["detail"]


def test_trainer_without_a_preset_uses_the_defaults_of_its_preset(dataset, api):
    body = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", {"trainer": "resnet18"}).json()
    assert (body["preset"], body["fine_tune"], body["learning_rate"]) == ("pretrained", True, 1e-5)


@pytest.mark.parametrize("option", ["../site.json", ".."])
def test_trainer_option_cannot_name_a_path_at_the_hospital(federation, east_worker, option):
    run = federation.launch_run(east_worker, preset="pretrained", input_size=128)
    job = run.tasks.get().job
    job.request["trainer"]["options"]["backbone_sha256"] = option
    job.save()
    paths_before = set(east_worker.site.data_directory.iterdir())
    with suppress(ValidationError):  # The request is invalid.
        east_worker.run_open_jobs()
    assert paths_before <= set(east_worker.site.data_directory.iterdir())
    assert not east_worker.hospital.egress_records.filter(kind="measure")
