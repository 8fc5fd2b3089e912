"""An opt-out list that is slow to parse is parsed once, and does not delay heartbeats."""

import threading

import pytest

from federation.worker.heartbeat import HeartbeatSender
from federation.worker.privacy import opt_out_cache, opt_out_validator, opt_outs
from federation.worker.store.ownership import Ownership
from tests.harness.waiting import wait_until


@pytest.fixture
def list_path(tmp_path):
    path = tmp_path / "opt-outs.txt"
    path.write_text("patient\n712\n")
    return path


@pytest.fixture
def east_worker(federation, list_path):
    return federation.add_hospital(opt_outs=list_path)


@pytest.fixture
def parsed_paths(monkeypatch):
    paths, read_patient_list = [], opt_out_cache.read_patient_list

    def record_path(path, *arguments):
        paths.append(path)
        return read_patient_list(path, *arguments)

    monkeypatch.setattr(opt_out_cache, "read_patient_list", record_path)
    return paths


def test_list_is_parsed_once_for_each_version(east_worker, list_path, parsed_paths):
    list_path.write_text("patient\nphantom-east-0003\n")
    assert east_worker.index_images().images == 44
    assert len(parsed_paths) == 1
    list_path.write_text("patient\n")
    assert east_worker.index_images().images == 48
    assert len(parsed_paths) == 2


def test_invalid_list_is_not_parsed_for_each_heartbeat(east_worker, list_path, parsed_paths):
    east_worker.index_images()
    list_path.write_text("patient\n10455 Mary Major\n")
    east_worker.send_heartbeat()
    parsed_paths.clear()
    east_worker.send_heartbeat()
    assert (east_worker.hospital.block_reason, parsed_paths) == ("opt_outs_invalid", [])


def test_cached_result_depends_on_the_known_ids(east_worker, list_path):
    list_path.write_text("patient\n712 713\n")
    settings = east_worker.site.settings
    assert opt_outs.read_opt_out_ids(settings) == {"712713"}
    with pytest.raises(opt_outs.OptOutListError, match="not one patient id"):
        opt_outs.read_opt_out_ids(settings, [Ownership("hash", "patient", "712", "a.dcm")])


def test_heartbeats_continue_during_a_slow_parse(east_worker, list_path, monkeypatch):
    release_event, finished_event = threading.Event(), threading.Event()
    read_patient_list = opt_out_cache.read_patient_list

    def read_after_release(*arguments):
        release_event.wait(10)
        finished_event.set()
        return read_patient_list(*arguments)

    def get_connection_status():
        sender.send_heartbeat()
        return east_worker.hospital.connection_status

    sender = HeartbeatSender(east_worker.site)
    monkeypatch.setattr(opt_out_validator, "VALIDATION_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(opt_out_cache, "read_patient_list", read_after_release)
    for content, previous_status, expected_status in [
        ("patient\n10455 Mary Major\n", "online", "blocked"),
        ("patient\n10455\n", "blocked", "online"),
    ]:
        release_event.clear()
        finished_event.clear()
        list_path.write_text(content)
        assert get_connection_status() == previous_status
        assert not finished_event.is_set()
        release_event.set()
        wait_until(lambda status=expected_status: get_connection_status() == status)
