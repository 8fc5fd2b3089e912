"""A hospital that becomes test-only stops training in the active runs."""

import pytest

from studies.core.services import set_study_hospitals
from studies.runs.services import launch_run


@pytest.fixture
def workers(federation):
    return federation.add_hospital(), federation.add_hospital("north")


def make_test_only(run, training_worker, test_only_worker):
    hospitals = {training_worker.hospital: False, test_only_worker.hospital: True}
    set_study_hospitals(study=run.dataset.study, hospitals=hospitals, actor=run.launched_by)
    run.refresh_from_db()


@pytest.mark.parametrize("mode", ["federated", "centralised"])
def test_run_that_requires_the_hospital_fails(federation, users, workers, mode):
    dataset = federation.freeze_dataset(federation.create_study(*workers))
    if mode == "centralised":
        federation.add_repository(*workers)
    run = launch_run(dataset=dataset, actor=users.coordinator, mode=mode, rounds=2)
    make_test_only(run, *workers)
    assert (run.state, "north is now test-only" in run.error) == ("failed", True)
    assert not any(worker.list_open_jobs() for worker in federation.workers)


def test_run_with_a_quorum_continues_without_the_hospital(federation, workers):
    run = federation.launch_run(*workers, rounds=1, quorum=1, deadline_minutes=5)
    federation.advance_run(run)
    make_test_only(run, *workers)
    assert federation.complete_run(run).state == "completed"
    assert not workers[1].hospital.jobs.filter(kind="train", state="done").exists()


def test_run_in_which_the_hospital_only_tests_is_unchanged(federation, workers):
    run = federation.launch_run(*workers, mode="local", hospital=workers[0].hospital)
    make_test_only(run, *workers)
    assert run.error == ""
    assert not run.participants.filter(has_left=True).exists()
