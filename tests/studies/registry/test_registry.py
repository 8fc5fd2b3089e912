import csv
import json

import pytest
from click.testing import CliRunner

from federation.cli import main
from federation.hospitals.members import appoint_member
from federation.worker.store.database import Store
from studies.core.services import accept_study, set_study_hospitals
from studies.curation.selection import Selection
from studies.runs.services import launch_run
from tests.support import create_api_client


@pytest.fixture
def east_worker(federation):
    return federation.add_hospital()


@pytest.fixture
def run(federation, east_worker):
    return federation.complete_run(federation.launch_run(east_worker, rounds=1))


@pytest.fixture
def model(api, run):
    return api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Pilot <b>|"}).json()


def test_registering_a_name_again_increments_its_version_and_the_card_describes_it(
    federation, api, users, run, model
):
    other = launch_run(dataset=run.dataset, actor=users.coordinator, rounds=1)
    url = f"/api/v1/runs/{other.pk}/register/"
    assert api.post(url, {"name": model["name"]}).status_code == 409
    federation.complete_run(other)
    assert api.post(url, {"name": model["name"]}).json()["number"] == 2

    card = api.get(f"/api/v1/models/{model['id']}/as/card/").text
    assert card.startswith("# Pilot \\<b\\>\\|, version 1")
    for expected_text in (
        "assessments, not cancer",
        run.dataset.content_hash,
        "torch 2.",
        "| Rounds | 1 |",
    ):
        assert expected_text in card


def test_evaluation_uses_only_unseen_patients_including_at_a_new_hospital(
    federation, api, users, east_worker, run, model
):
    north, study = federation.add_hospital("north"), run.dataset.study
    url = f"/api/v1/models/{model['id']}/evaluations/"
    assert "has not accepted" in api.post(url, {"hospital": north.hospital.pk}).json()["detail"]
    set_study_hospitals(
        study=study,
        hospitals={east_worker.hospital: False, north.hospital: True},
        actor=users.coordinator,
    )
    accept_study(participation=study.participations.get(accepted_at=None), actor=None)
    federation.run_open_jobs()
    for worker in (north, east_worker):
        api.post(url, {"hospital": worker.hospital.pk})
    federation.run_open_jobs()

    east_evaluation, north_evaluation = api.get(url).json()["results"]
    counts = run.participants.get().counts
    assert (
        east_evaluation["patients_left_out"]
        == counts["train"]["patients"] + counts["validation"]["patients"]
    )
    assert east_evaluation["result"]["confusion"] == run.result.details["pooled"]["confusion"]
    assert (north_evaluation["patients_left_out"], north_evaluation["result"]["images"]) == (
        0,
        north_evaluation["images"],
    )
    assert set(north_evaluation["result"]["slices"]["view"]) == {"CC", "MLO"}


def test_inference_on_unlabelled_images_matches_the_predict_command(
    api, users, east_worker, run, model
):
    included_patients = set(
        Selection(run.dataset.study).included_images.values_list("patient", flat=True)
    )
    table = east_worker.site.settings.labels
    rows = table.read_text().splitlines()
    patient = next(
        e
        for e in Store(east_worker.site.data_directory).list_entries()
        if e.patient in included_patients
    ).patient_id
    table.write_text("\n".join(row for row in rows if patient not in row))
    east_worker.index_images()
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    clinician = create_api_client(users.clinician)
    inference = clinician.post(
        f"/api/v1/hospitals/{east_worker.hospital.pk}/inferences/", {"model": model["id"]}
    ).json()
    east_worker.run_open_jobs()

    url = f"/api/v1/inferences/{inference['id']}/"
    predictions = {item["id"]: item for item in clinician.get(url).json()["answers"]}
    assert (len(predictions), api.get(url).status_code) == (4, 403)
    (local_table,) = (east_worker.site.data_directory / "inferences").iterdir()
    first = next(csv.DictReader(local_table.read_text("utf-8-sig").splitlines()))
    arguments = ["predict", str(run.version.path), str(east_worker.image_directory / first["file"])]
    predicted = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert predicted["probabilities"] == pytest.approx(
        predictions[first["id"]]["probabilities"], abs=1e-5
    )
