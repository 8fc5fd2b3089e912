"""Files that are changing, partially written, temporarily missing, or not regular files."""

import os
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pydicom
import pytest

from federation.protocol import FailureCode
from federation.worker.store import scanning, settling
from federation.worker.store.database import Store
from studies.catalog.indexing import get_latest_index_job
from tests.federation.worker.test_opt_outs import PATIENT_ID, run_command


@contextmanager
def call_on_first_wait(action):
    """Call `action` when a job first sleeps while it waits for a file."""
    pending_actions = [action]

    def call_action_or_sleep(seconds):
        if pending_actions:
            pending_actions.pop()()
        else:
            time.sleep(seconds)

    clock = SimpleNamespace(sleep=call_action_or_sleep, time=time.time, monotonic=time.monotonic)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settling, "time", clock)
        yield


def list_header_ids(directory, store):
    files = scanning.list_files(directory, store, lambda *_: None)
    scanned_files = scanning.preprocess_new_files(files, directory, store, lambda *_: None)
    return [metadata.header.patient_id for _, metadata in scanned_files]


@pytest.fixture
def dicom_contents(phantoms, tmp_path):
    """Return the contents of two DICOM files of equal size, with patient ids A and B."""
    dataset = pydicom.dcmread(next(phantoms.glob("east/images/*.dcm")))
    contents = []
    for patient_id in "AB":
        dataset.PatientID = patient_id
        dataset.save_as(tmp_path / "template")
        contents.append((tmp_path / "template").read_bytes())
    (tmp_path / "images").mkdir()
    return contents


def test_file_that_changes_after_it_is_hashed_is_not_cached_under_that_hash(
    dicom_contents, tmp_path
):
    directory = tmp_path / "images"
    path = directory / "1.dcm"
    path.write_bytes(dicom_contents[0])
    file_stat = path.stat()
    with Store(tmp_path) as store:
        files = scanning.list_files(directory, store, lambda *_: None)
        path.write_bytes(dicom_contents[1])
        os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
        scanning.preprocess_new_files(files, directory, store, lambda *_: None)
        assert list_header_ids(directory, store) == ["B"]
        path.write_bytes(dicom_contents[0])
        os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
        assert list_header_ids(directory, store) == ["A"]


def test_partially_written_table_is_not_indexed(federation, monkeypatch):
    east_worker = federation.add_hospital()
    expected = east_worker.index_images()
    labels = east_worker.site.settings.labels
    lines = labels.read_bytes().splitlines(keepends=True)
    monkeypatch.setattr(settling, "TRUNCATED_SETTLE_SECONDS", 10)
    labels.write_bytes(b"".join(lines[:20]))
    with call_on_first_wait(lambda: labels.write_bytes(b"".join(lines))):
        assert east_worker.index_images() == expected

    monkeypatch.setattr(settling, "TRUNCATED_SETTLE_SECONDS", 0)
    labels.write_bytes(b"".join(lines[:20]) + lines[20][:-10])
    assert east_worker.index_images() == expected
    assert get_latest_index_job(east_worker.hospital).failure_code == FailureCode.LABELS_UNREADABLE
    labels.write_bytes(b"".join(lines[:20]))
    assert east_worker.index_images().codes["none"] == 48 - 19


def test_partially_written_opt_out_list_restores_no_patient(federation, tmp_path, monkeypatch):
    path = tmp_path / "opt-outs.txt"
    path.write_text(f"patient\n{PATIENT_ID}\n")
    east_worker = federation.add_hospital(opt_outs=path)
    east_worker.index_images()
    monkeypatch.setattr(settling, "TRUNCATED_SETTLE_SECONDS", 10)
    path.write_text("patient\n")
    with call_on_first_wait(lambda: path.write_text(f"patient\n{PATIENT_ID}\n")):
        assert east_worker.index_images().images == 44


@pytest.mark.parametrize("is_indexed_meanwhile", [True, False])
def test_run_tolerates_a_temporarily_empty_subdirectory(
    federation, tmp_path, monkeypatch, is_indexed_meanwhile
):
    east_worker = federation.add_hospital()
    share = east_worker.image_directory / "share"
    share.mkdir()
    for path in east_worker.image_directory.glob("images/*_L_CC.dcm"):
        path.rename(share / path.name)
    labels = east_worker.site.settings.labels
    labels.write_text(labels.read_text().replace("images/", ""))
    run = federation.launch_run(east_worker, rounds=1)
    monkeypatch.setattr(settling, "EMPTY_DIRECTORY_TIMEOUT_SECONDS", 10)
    share.rename(tmp_path / "unmounted")
    share.mkdir()
    if is_indexed_meanwhile:
        east_worker.send_heartbeat(starting=True)
    else:  # The job must preprocess the files, as it must for a new input size.
        with Store(east_worker.site.data_directory) as store, store._connection as connection:
            connection.execute(
                "DELETE FROM pixels WHERE content IN "
                "(SELECT content FROM catalog WHERE CAST(path AS TEXT) LIKE 'share/%')"
            )
    with call_on_first_wait(lambda: (tmp_path / "unmounted").rename(share)):
        east_worker.run_open_jobs()
    assert federation.complete_run(run).state == "completed"


def test_pipes_do_not_block_the_worker(federation, tmp_path):
    list_path = tmp_path / "opt-outs.txt"
    list_path.write_text("patient")
    east_worker = federation.add_hospital(opt_outs=list_path)
    os.mkfifo(east_worker.image_directory / "pipe.dcm")
    assert east_worker.index_images().unreadable == {"not_an_image": 1}
    repository = federation.add_repository(east_worker)
    os.mkfifo(repository.image_directory / "pipe.bundle")
    assert repository.index_images().unreadable == {"damaged": 1}
    for path, expected_code in (
        (east_worker.site.settings.labels, FailureCode.LABELS_UNREADABLE),
        (list_path, FailureCode.OPT_OUTS_UNREADABLE),
    ):
        east_worker.send_heartbeat(starting=True)
        path.unlink()
        os.mkfifo(path)
        for _ in range(3):
            east_worker.run_open_jobs()
        assert get_latest_index_job(east_worker.hospital).failure_code == expected_code
    assert run_command(east_worker, "doctor").output.count("not a regular file") == 2


def test_truncated_store_is_reported_by_doctor_and_on_the_hub(federation):
    east_worker = federation.add_hospital()
    east_worker.index_images()
    path = east_worker.site.data_directory / "store.sqlite3"
    size = path.stat().st_size
    for truncated_size in (size - 100, size // 8192 * 4096, 0):
        os.truncate(path, truncated_size)
        result = run_command(east_worker, "doctor")
        assert result.exit_code == 1
        assert f"{path} is damaged" in result.output
        if 0 < truncated_size < size - 100:
            east_worker.index_images()
            assert (
                get_latest_index_job(east_worker.hospital).failure_code == FailureCode.STORE_DAMAGED
            )
