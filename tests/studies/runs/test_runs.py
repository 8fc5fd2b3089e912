from datetime import timedelta

import pytest
from django.utils import timezone

from federation.hospitals.models import Hospital
from federation.jobs.models import Job
from federation.worker.errors import StaleAttemptError
from studies.runs.models import Run
from studies.runs.orchestration.events import advance_overdue_runs
from studies.runs.orchestration.scheduler import advance_run
from studies.runs.services import cancel_run, launch_run
from tests.harness.waiting import wait_until


def test_run_trains_at_training_hospitals_and_tests_at_all(federation, api):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    run = federation.complete_run(federation.launch_run(east, test_only=[north]))

    body = api.get(f"/api/v1/runs/{run.pk}/").json()
    assert (body["state"], body["rounds_completed"]) == ("completed", 2)
    assert {name: scores["images"] for name, scores in body["test"].items()} == {
        partition.hospital.name: partition.counts["test"]["images"]
        for partition in run.dataset.partitions.all()
    }
    assert set(north.hospital.jobs.values_list("kind", flat=True)) == {"index", "assess"}
    points = api.get(f"/api/v1/runs/{run.pk}/curves/").json()
    assert [(p["round"], p["hospital"], "loss" in p, "validation" in p) for p in points] == [
        (1, "east", True, True),
        (2, "east", True, True),
    ]
    rounds = run.round_set.order_by("number").values_list(
        "number", "phase", "checkpoint__round", "participants__name"
    )
    assert sorted(rounds) == [
        (0, "statistics", None, "east"),
        (1, "training", 0, "east"),
        (2, "training", 1, "east"),
        (3, "validation", 2, "east"),
        (4, "test", run.best_round, "east"),
        (4, "test", run.best_round, "north"),
    ]
    assert not [job for job in Job.objects.all() if job.upload_directory.exists()]


def test_checkpoints_are_independent_of_result_order_and_repeated_advances(federation, users):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    first = federation.complete_run(federation.launch_run(east, north))
    second = launch_run(dataset=first.dataset, actor=users.coordinator, rounds=2)
    for _ in range(5):
        for worker in (north, east):
            worker.run_open_jobs()
            advance_run(second.pk)
            advance_run(second.pk)
    hashes = [
        list(run.checkpoints.order_by("round").values_list("sha256")) for run in (first, second)
    ]
    assert hashes[0] == hashes[1]
    assert len(set(hashes[0])) == 3


def test_reconciler_advances_a_run_whose_notification_was_lost(federation):
    run = federation.launch_run(federation.add_hospital())
    federation.run_open_jobs()
    Job.objects.update(ended_at=timezone.now() - timedelta(minutes=1))
    advance_overdue_runs()
    assert Run.objects.get(pk=run.pk).state == "training"


def test_cancelling_stops_the_worker_and_retains_completed_rounds(federation, users, api):
    east = federation.add_hospital()
    run = federation.launch_run(east, rounds=5)
    federation.advance_run(run)
    federation.advance_run(run)
    attempt = east.create_attempt()
    attempt.claim_job()

    cancel_run(run=run, actor=users.coordinator)

    with attempt.hold_lease(), pytest.raises(StaleAttemptError):
        wait_until(lambda: attempt.report_progress(1, 2))
    assert (run.state, east.list_open_jobs()) == ("cancelled", [])
    assert "round-1" in api.get(f"/api/v1/runs/{run.pk}/model/")["Content-Disposition"]
    assert api.post(f"/api/v1/runs/{run.pk}/cancel/").status_code == 409


def test_worker_enforces_its_own_min_patients(federation, users):
    east = federation.add_hospital(min_patients=50)
    dataset = federation.freeze_dataset(federation.create_study(east))
    Hospital.objects.update(min_patients=0)
    run = federation.complete_run(launch_run(dataset=dataset, actor=users.coordinator, rounds=1))
    assert "east refused a split with fewer patients" in run.error


def test_run_fails_if_a_dataset_image_is_missing(federation):
    east = federation.add_hospital()
    run = federation.launch_run(east)
    federation.advance_run(run)
    for path in (east.image_directory / "images").glob("*_L_CC.dcm"):
        path.unlink()
    east.index_images()
    assert "east cannot find its images" in federation.complete_run(run).error


@pytest.mark.parametrize(
    "setting",
    [
        {"rounds": 0},
        {"local_epochs": -1},
        {"learning_rate": 0},
        {"learning_rate": "nan"},
        {"batch_size": 10**6},
        {"seed": 2**40},
        {"preset": "huge"},
    ],
)
def test_invalid_setting_is_rejected_by_name(api, setting, dataset):
    response = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", setting)
    assert (response.status_code, response.json().keys()) == (400, {*setting, "detail", "problems"})
    assert not Run.objects.exists()


def test_unknown_setting_is_rejected(api, dataset):
    response = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", {"epochs": 3})
    assert (response.status_code, list(response.json())) == (400, ["epochs", "detail", "problems"])


def test_launch_with_an_idempotency_key_is_idempotent(api, dataset):
    def post_launch(rounds):
        url = f"/api/v1/datasets/{dataset.pk}/runs/"
        return api.post(url, {"rounds": rounds}, headers={"Idempotency-Key": "k"})

    assert post_launch(3).json()["id"] == post_launch(3).json()["id"] == Run.objects.get().pk
    assert post_launch(4).status_code == 409


@pytest.fixture
def dataset(federation):
    return federation.freeze_dataset(federation.create_study(federation.add_hospital()))
