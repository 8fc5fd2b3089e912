"""Runs that are paused, fail, or lose a hospital."""

import errno
from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from federation.hospitals.members import appoint_member
from federation.hospitals.models import Hospital
from federation.protocol import TrainResult
from federation.worker import executor
from federation.worker.errors import RejectedError, StaleAttemptError
from studies.runs.models import RunParticipant
from studies.runs.orchestration.dropouts import update_offline_times
from studies.runs.orchestration.scheduler import advance_run
from studies.runs.services import launch_run
from tests.support import create_api_client
from training.model_file import load_model, serialise_model
from training.trainers.convolutional import SmallNetworkTrainer


def get_checkpoint_hashes(run):
    return list(run.checkpoints.order_by("round").values_list("sha256", flat=True))


def post_action(api, run, verb):
    response = api.post(f"/api/v1/runs/{run.pk}/{verb}/")
    run.refresh_from_db()
    return response


def disconnect_worker(federation, worker, *, minutes):
    federation.workers.remove(worker)
    last_seen_time = timezone.now() - timedelta(minutes=minutes)
    Hospital.objects.filter(pk=worker.hospital.pk).update(last_seen_at=last_seen_time)
    update_offline_times()
    RunParticipant.objects.exclude(offline_since=None).update(offline_since=last_seen_time)


def leave_study_over_rest(users, worker, run):
    appoint_member(hospital=worker.hospital, user=users.steward, role="steward")
    path = f"/api/v1/hospitals/{worker.hospital.pk}/studies/{run.study_id}/leave/"
    assert create_api_client(users.steward).post(path).json()["left_at"]
    run.refresh_from_db()


@pytest.fixture
def workers(federation):
    return federation.add_hospital("east"), federation.add_hospital("north")


def test_paused_run_releases_hospitals_and_resumes_to_the_same_weights(
    federation, workers, users, api
):
    east, north = workers
    run = federation.launch_run(east, north)
    federation.advance_run(run)
    east.run_open_jobs()
    (dropped := north.create_attempt()).claim_job()
    assert post_action(api, run, "pause").json()["state"] == "paused"
    with pytest.raises(StaleAttemptError):
        dropped.upload_file(b"late")

    other = launch_run(dataset=run.dataset, actor=users.coordinator, rounds=2)
    assert (other.state, post_action(api, run, "resume").json()["state"]) == (
        "normalising",
        "queued",
    )
    assert post_action(api, run, "resume").status_code == 409
    assert get_checkpoint_hashes(federation.complete_run(other)) == get_checkpoint_hashes(
        federation.complete_run(run)
    )
    assert run.state == "completed"


def test_run_without_a_quorum_waits_and_shows_the_offline_hospital(
    federation, workers, users, client
):
    run = federation.launch_run(*workers)
    disconnect_worker(federation, workers[1], minutes=600)
    assert federation.complete_run(run).state == "normalising"
    client.force_login(users.viewer)
    since = workers[1].hospital.last_seen_at
    assert (
        f"Waiting for north since {since.day} {since:%b, %H:%M}"
        in client.get(f"/runs/{run.pk}/").text
    )


def test_quorum_continues_after_the_deadline_and_results_list_the_dropout(federation, workers, api):
    run = federation.launch_run(*workers, rounds=3, deadline_minutes=10, quorum=1)
    federation.advance_run(run)
    disconnect_worker(federation, north := workers[1], minutes=9)
    federation.advance_run(run)
    assert run.rounds_completed == 0

    RunParticipant.objects.exclude(offline_since=None).update(
        offline_since=timezone.now() - timedelta(minutes=11)
    )
    federation.advance_run(run)
    federation.advance_run(run)
    federation.workers.append(north)
    north.send_heartbeat()
    body = api.get(f"/api/v1/runs/{federation.complete_run(run).pk}/results/").json()
    assert body["absences"] == [{"hospital": "north", "rounds": [1, 2], "other_steps": []}]
    assert list(body["hospitals"]) == ["east", "north"]


def test_below_its_quorum_a_run_waits_until_the_coordinator_lowers_it(
    federation, workers, api, client, users
):
    run = federation.launch_run(*workers, rounds=1, deadline_minutes=1, quorum=2)
    disconnect_worker(federation, workers[1], minutes=60)
    assert federation.complete_run(run).state == "normalising"
    api.put(f"/api/v1/runs/{run.pk}/waiting/", {"deadline_minutes": 1, "quorum": 1})
    assert list(api.get(f"/api/v1/runs/{federation.complete_run(run).pk}/").json()["test"]) == [
        "east"
    ]
    client.force_login(users.viewer)
    assert "north took no part in round 1, the normalisation" in client.get(f"/runs/{run.pk}/").text
    assert client.get(f"/studies/{run.study_id}/compare/?run={run.pk}").status_code == 200


def test_statistics_round_completes_with_any_reconnected_hospital(federation, workers):
    east, north = workers
    run = federation.launch_run(east, north, rounds=1, deadline_minutes=1, quorum=1)
    north.run_open_jobs()
    for worker in workers:
        disconnect_worker(federation, worker, minutes=60)
    advance_run(run.pk)
    federation.workers.append(east)
    east.send_heartbeat()
    assert federation.complete_run(run).state == "completed"


def test_hospital_that_left_after_statistics_round_receives_no_job(federation, workers, users):
    east, north = workers
    run = federation.launch_run(east, north, rounds=1, deadline_minutes=1, quorum=1)
    north.run_open_jobs()
    leave_study_over_rest(users, north, run)
    upload_count = north.hospital.egress_records.filter(kind="weights").count()
    assert federation.complete_run(run).state == "completed"
    assert north.hospital.egress_records.filter(kind="weights").count() == upload_count


def test_initial_weights_of_another_shape_name_the_hospitals_and_can_be_retried(
    federation, workers, api, monkeypatch
):
    east, north = workers
    run = federation.launch_run(east, north, rounds=1)
    with monkeypatch.context() as patch:
        patch.setattr(SmallNetworkTrainer, "build_initial_weights", lambda *_: {})
        north.run_open_jobs()
    federation.advance_run(run)
    assert "initial weights from north differ from those from east" in run.error
    post_action(api, run, "resume")
    # The failed run's uploads were deleted, so they are requested again.
    federation.advance_run(run)
    assert federation.complete_run(run).state == "completed"


def test_initial_weights_do_not_depend_on_which_hospital_drops_out(federation, workers, users):
    east, north = workers
    undisturbed_run = federation.complete_run(federation.launch_run(east, north, rounds=1))
    run = launch_run(
        dataset=undisturbed_run.dataset,
        actor=users.coordinator,
        rounds=1,
        deadline_minutes=1,
        quorum=1,
    )
    disconnect_worker(federation, east, minutes=60)
    federation.advance_run(run)
    assert run.state == "training"
    expected, actual = (
        load_model(item.checkpoints.get(round=0).path)[0] for item in (undisturbed_run, run)
    )
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("settings", [{"quorum": 1}, {"deadline_minutes": 5, "quorum": 3}])
def test_invalid_quorum_is_rejected(federation, workers, api, settings):
    dataset = federation.freeze_dataset(federation.create_study(*workers))
    response = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", settings)
    assert (response.status_code, "quorum" in response.json()["detail"]) == (409, True)


def test_leaving_a_study_fails_its_run_and_stops_all_egress(federation, workers, users, api):
    run = federation.launch_run(*workers)
    federation.advance_run(run)
    (attempt := workers[1].create_attempt()).claim_job()
    leave_study_over_rest(users, workers[1], run)
    with pytest.raises(StaleAttemptError):
        attempt.upload_file(b"weights")
    assert (run.state, workers[1].list_open_jobs()) == ("failed", [])
    assert "north has left" in run.error
    assert post_action(api, run, "resume").status_code == 409
    visible_images = api.get(f"/api/v1/studies/{run.study_id}/images/").json()["results"]
    assert {image["hospital"] for image in visible_images} == {workers[0].hospital.pk}
    workers[1].send_heartbeat(starting=True)
    assert workers[1].create_attempt().claim_job().with_records is False


def test_run_with_a_quorum_continues_after_a_hospital_leaves(federation, workers, users):
    run = federation.launch_run(*workers, deadline_minutes=60, quorum=1)
    federation.advance_run(run)
    egress_count = workers[1].hospital.egress_records.count()
    leave_study_over_rest(users, workers[1], run)
    assert federation.complete_run(run).state == "completed"
    assert workers[1].hospital.egress_records.count() == egress_count


INVALID_UPDATES = {
    "not a valid safetensors file": lambda weights, spec: serialise_model(weights, spec)[:-9],
    "not finite": lambda weights, spec: serialise_model(
        {n: t * np.nan for n, t in weights.items()}, spec
    ),
    "has shape": lambda weights, spec: serialise_model(
        {n: t[:1] for n, t in weights.items()}, spec
    ),
}


def test_invalid_update_fails_the_run_naming_the_hospital_and_the_run_resumes(federation, api):
    east = federation.add_hospital()
    federation.advance_run(run := federation.launch_run(east, rounds=1))
    for message, corrupt_model in INVALID_UPDATES.items():
        attempt = east.create_attempt()
        update = corrupt_model(*load_model(attempt.fetch_file(attempt.claim_job().model)))
        attempt.submit_result(
            TrainResult(model=attempt.upload_file(update), loss=1, validation=None)
        )
        advance_run(run.pk)
        run.refresh_from_db()
        assert (run.state, run.rounds_completed) == ("failed", 0)
        assert "weights from east were refused" in run.error
        assert message in run.error
        post_action(api, run, "resume")
        advance_run(run.pk)

    (attempt := east.create_attempt()).claim_job()
    with pytest.raises(RejectedError):
        attempt.upload_file(b"x" * (east.list_open_jobs()[0].upload_limit + 1))
    federation.advance_run(run)
    assert "weights from east were refused as too large" in run.error
    post_action(api, run, "resume")
    assert federation.complete_run(run).state == "completed"


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (MemoryError("/secret/path"), "ran out of memory. Use a smaller batch size"),
        (OSError(errno.ENOSPC, "No space", "/secret/path"), "no disk space left. Its IT must free"),
    ],
)
def test_failure_sends_a_code_and_logs_the_traceback_locally(
    federation, monkeypatch, caplog, error, advice
):
    def raise_error(*_):
        raise error

    run = federation.launch_run(federation.add_hospital())
    monkeypatch.setitem(executor.JOB_HANDLERS, "measure", raise_error)
    job = federation.complete_run(run).tasks.get().job
    assert (job.failure_count, advice in run.error, "secret" in run.error) == (3, True, False)
    assert str(job.pk) in run.error
    assert (str(job.pk) in caplog.text, "/secret/path" in caplog.text) == (True, True)


def test_pruning_retains_first_best_and_last_two_checkpoints(federation):
    run = federation.complete_run(federation.launch_run(federation.add_hospital(), rounds=6))
    retained_rounds = {
        checkpoint.round for checkpoint in run.checkpoints.all() if checkpoint.path.exists()
    }
    assert retained_rounds == {0, run.best_round, 5, 6}
