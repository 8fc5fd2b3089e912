import io
import json
import zipfile

import pytest
import safetensors.numpy
from django.conf import settings

from federation.engines import installed
from federation.hospitals.members import appoint_member
from federation.jobs.models import Job
from studies.datasets.manifests import read_manifest
from studies.runs.models import Run
from tests.federation.engines.commands import FOREST_COMMAND, TOY_COMMAND
from tests.support import create_api_client


@pytest.fixture
def workers(federation):
    yield federation.add_hospital("east"), federation.add_hospital("north")
    (settings.HUB.data_directory / installed.ENGINES_FILE).unlink(missing_ok=True)


def install_engine(data_directories, command, **engine_settings):
    for data_directory in data_directories:
        installed.add_engine(
            data_directory, installed.Engine(id="own:1", command=command, settings=engine_settings)
        )


def test_forest_engine_trains_aggregates_and_serves_inference(
    federation, workers, api, users, client
):
    east = workers[0]
    table = east.image_directory / "labels.csv"
    table.write_text("".join(table.read_text().splitlines(True)[:-4]))
    install_engine(
        [settings.HUB.data_directory, *(worker.site.data_directory for worker in workers)],
        FOREST_COMMAND,
        trees=4,
    )
    run = federation.complete_run(federation.launch_run(*workers, engine="own:1", rounds=1))
    scores = api.get(f"/api/v1/runs/{run.pk}/").json()["test"]["east"]
    assert scores["metrics"]["accuracy"] == pytest.approx(
        sum(row[n] for n, row in enumerate(scores["confusion"])) / scores["images"]
    )
    assert len(json.loads(zipfile.ZipFile(run.best_checkpoint.path).read("forest.json"))) == 12

    version = api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Forest"}).json()["id"]
    assert "| accuracy |" in api.get(f"/api/v1/models/{version}/as/card/").text
    status_codes = [
        api.get(f"/api/v1/models/{version}/as/{form}/").status_code for form in ("zip", "onnx")
    ]
    assert status_codes == [200, 409]
    appoint_member(hospital=east.hospital, user=users.clinician, role="clinician")
    response = create_api_client(users.clinician).post(
        f"/api/v1/hospitals/{east.hospital.pk}/inferences/", {"model": version}
    )
    east.run_open_jobs()
    assert (
        len(
            create_api_client(users.clinician)
            .get(f"/api/v1/inferences/{response.json()['id']}/")
            .json()["answers"]
        )
        == 4
    )


def test_opaque_engine_receives_one_split_per_call_and_fedavg_aggregates_it(
    federation, workers, tmp_path, users, client
):
    install_engine(
        [workers[0].site.data_directory], TOY_COMMAND, seen=str(call_log := tmp_path / "calls")
    )
    install_engine([workers[1].site.data_directory], TOY_COMMAND)
    run = federation.complete_run(
        federation.launch_run(*workers, engine="own:1", strategy="fedavg")
    )
    assert (run.state, run.best_round) == ("completed", 2)

    splits = [
        read_manifest(participant.manifest_hash).splits for participant in run.participants.all()
    ]
    labels = [row.label for hospital_splits in splits for row in hospital_splits["train"]]
    aggregated = safetensors.numpy.load(
        zipfile.ZipFile(io.BytesIO(run.best_checkpoint.path.read_bytes())).read("w.safetensors")
    )
    assert aggregated["mean"] == pytest.approx([sum(labels) / len(labels)])
    assert (aggregated["steps"].tolist(), aggregated["steps"].dtype.kind) == ([7], "i")

    calls = []
    for use_case, files, secrets in map(json.loads, call_log.read_text().splitlines()):
        images = {name[-24:-4] for name in files if name.endswith(".png")}
        (split,) = (
            name for name, rows in splits[0].items() if {row.image for row in rows} == images
        )
        calls.append(
            (use_case.partition("_model")[0], split, any(".csv" in name for name in files))
        )
        assert secrets == []
    scoring = [("evaluating_from_pretrained", True), ("inferencing_from_pretrained", False)]
    validating, testing = (
        [(use_case, split, has_labels) for use_case, has_labels in scoring]
        for split in ("validation", "test")
    )
    assert calls == [
        ("training_from_scratch", "train", True),
        ("training_from_pretrained", "train", True),
        *validating,
        ("training_from_pretrained", "train", True),
        *validating,
        *testing,
    ]

    assert "Jo" not in str([*run.tasks.values(), *Job.objects.values()])
    client.force_login(users.coordinator)
    client.post(f"/runs/{run.pk}/register/", {"name": "Toy"})
    pages = [f"/runs/{run.pk}/", run.version.get_absolute_url()]
    assert all("own metrics" in client.get(page).text for page in pages)
    assert client.get(f"/studies/{run.study_id}/compare/?run={run.pk}").status_code == 200


def test_every_hospital_starts_round_1_from_the_same_engine_model(federation, workers):
    install_engine([worker.site.data_directory for worker in workers], TOY_COMMAND)
    run = federation.launch_run(*workers, engine="own:1", strategy="fedavg", rounds=1)
    federation.advance_run(run)
    initial_checkpoint = run.checkpoints.get(round=0)
    with zipfile.ZipFile(initial_checkpoint.path) as archive:
        assert archive.namelist() == ["w.safetensors"]
    requests = [worker.list_open_jobs()[0].request for worker in workers]
    assert [request["model"] for request in requests] == [initial_checkpoint.sha256] * 2


def test_engine_failure_sends_a_code_and_logs_its_message_locally(federation, workers, caplog):
    install_engine([workers[0].site.data_directory], TOY_COMMAND, fault="fail")
    run = federation.complete_run(federation.launch_run(workers[0], engine="own:1", rounds=1))
    assert "The engine at east failed" in run.error
    assert ("Jo Smith" in run.error, "Jo Smith" in caplog.text) == (False, True)


def test_launch_error_names_the_machines_without_the_engine(
    federation, workers, api, client, users
):
    install_engine([workers[0].site.data_directory], TOY_COMMAND)
    dataset = federation.freeze_dataset(federation.create_study(*workers))

    def get_launch_error(**overrides):
        return api.post(
            f"/api/v1/datasets/{dataset.pk}/runs/", {"engine": "own:1"} | overrides
        ).json()["detail"]

    assert "not installed at north" in get_launch_error()
    assert "The hub has no own:1" in get_launch_error()
    assert "Omit batch_size" in get_launch_error(batch_size=4)
    assert "NAME:VERSION" in get_launch_error(engine="sh -c x")

    install_engine([workers[1].site.data_directory], TOY_COMMAND)
    federation.run_open_jobs()
    client.force_login(users.coordinator)
    form = client.get(path := f"/datasets/{dataset.pk}/launch/?engine=own:1").context["form"]
    values = {field.name: field.value() for field in form if field.value() is not None}
    client.post(path, values | {"strategy": "fedavg"})
    assert Run.objects.get().trainer_label == "own:1"
