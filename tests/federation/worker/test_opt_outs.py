"""No data of an opted-out patient is sent, after any change to tables, files or ids."""

import csv
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from click.testing import CliRunner
from PIL import Image as PillowImage

from federation.cli import main
from federation.common.errors import ConflictError
from federation.formats.bundle import read_bundle, serialise_bundle
from federation.hospitals.members import appoint_member
from federation.hospitals.services import issue_token
from federation.protocol import FailureCode
from federation.worker import export
from federation.worker.config import edit_config, load_config
from federation.worker.context import SiteContext
from federation.worker.store.database import Store
from federation.worker.store.ownership import OWNERSHIP_FILE
from federation.worker.store.scanning import list_files, preprocess_new_files
from federation.worker.watcher import FileWatcher
from preprocessing.labels import TableOptions
from preprocessing.settings import Settings
from studies.catalog.indexing import get_latest_index_job
from studies.datasets.manifests import read_manifest
from studies.runs.services import launch_run, pause_run, resume_run

PATIENT_ID = "phantom-east-0003"


def run_command(worker, *arguments):
    return CliRunner().invoke(
        main, [*map(str, arguments), "--home", str(worker.site.data_directory)]
    )


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])


def delete_rows(worker):
    path = worker.site.settings.labels
    write_rows(path, [row for row in read_rows(path) if row["patient"] != PATIENT_ID])


def convert_to_jpeg(worker):
    """Replace the patient's files in `worker` with JPEGs that only the label table identifies.

    The last row's file becomes a JPEG without a row, which is retained only if the opt-out entry
    matches the patient's images.
    """
    rows = read_rows(worker.site.settings.labels)
    for index, row in enumerate(rows):
        if row["patient"] == PATIENT_ID or row is rows[-1]:
            path = worker.image_directory / row["file"]
            pixels = pydicom.dcmread(path).pixel_array
            row["file"] = f"images/scan{index}.jpg"
            image = PillowImage.fromarray((pixels / pixels.max() * 255).astype(np.uint8))
            image.save(worker.image_directory / row["file"])
            path.unlink()
    write_rows(worker.site.settings.labels, rows[:-1])


def get_patient_images(worker, patient_id=PATIENT_ID):
    """Return the image pseudonyms of `patient_id`, and a distinctive sample of their pixels."""
    with Store(worker.site.data_directory) as store:
        entries = [entry for entry in store.list_entries() if entry.patient_id == patient_id]
        arrays = [store.get_pixels(entry.content_hash, Settings()) for entry in entries]
    samples = [max(pixels, key=np.count_nonzero).tobytes() for pixels in arrays]
    return SimpleNamespace(
        entries=entries, images={item.image for item in entries}, samples=samples
    )


def downgrade_store(worker):
    """Convert the store of `worker` to the schema of release 0.2.1."""
    with closing(sqlite3.connect(worker.site.data_directory / "store.sqlite3")) as connection:
        connection.executescript(
            "DROP TABLE state; DROP TABLE erased; ALTER TABLE files DROP COLUMN changed;"
            "PRAGMA user_version = 1"
        )


def contains_sample(directory, samples):
    contents = [path.read_bytes() for path in directory.iterdir() if path.is_file()]
    return any(sample in content for content in contents for sample in samples)


def list_exported_images(directory):
    return {
        (pipeline.size, image.image_pseudonym)
        for path in directory.glob("*.bundle")
        for pipeline, image in read_bundle(path)
    }


@pytest.fixture
def list_path(tmp_path):
    path = tmp_path / "opt-outs.txt"
    path.write_text("patient\n")
    return path


@pytest.fixture
def east_worker(federation, list_path):
    return federation.add_hospital(opt_outs=list_path)


def test_opt_out_applies_after_the_patients_rows_are_deleted(east_worker, list_path, tmp_path):
    data_directory = east_worker.site.data_directory
    convert_to_jpeg(east_worker)
    assert east_worker.index_images().images == 48
    patient = get_patient_images(east_worker)
    delete_rows(east_worker)
    assert east_worker.index_images().images == 48

    list_path.write_text(PATIENT_ID)
    assert east_worker.index_images().images == 44
    for path in east_worker.image_directory.glob("images/*.jpg"):
        path.rename(east_worker.image_directory / f"renamed-{path.name}")
    assert east_worker.index_images().images == 44

    assert run_command(east_worker, "backup", tmp_path / "backup.zip").exit_code == 0
    shutil.rmtree(data_directory)
    assert run_command(east_worker, "restore", tmp_path / "backup.zip").exit_code == 0
    east_worker.send_heartbeat()  # A restored worker exports nothing until it has reached the hub.
    assert run_command(east_worker, "export", tmp_path / "export").exit_code == 0
    assert not patient.images & {image for _, image in list_exported_images(tmp_path / "export")}

    list_path.write_text("patient\n")
    assert east_worker.index_images().images == 48
    assert contains_sample(data_directory, patient.samples)


@pytest.mark.parametrize("lost_file", ["store.sqlite3", OWNERSHIP_FILE])
def test_opt_out_applies_after_one_history_copy_is_deleted(
    east_worker, list_path, phantoms, lost_file
):
    convert_to_jpeg(east_worker)
    list_path.write_text(PATIENT_ID)
    east_worker.index_images()
    delete_rows(east_worker)
    (east_worker.site.data_directory / lost_file).unlink()
    if lost_file == "store.sqlite3":  # A store without history saves preprocessing.
        shutil.copy(phantoms / "east-home" / lost_file, east_worker.site.data_directory)
    assert east_worker.index_images().images == 44


def test_catalog_of_an_earlier_release_initialises_the_history(east_worker, list_path):
    convert_to_jpeg(east_worker)
    east_worker.index_images()
    (east_worker.site.data_directory / OWNERSHIP_FILE).unlink()
    downgrade_store(east_worker)
    delete_rows(east_worker)
    list_path.write_text(PATIENT_ID)
    assert east_worker.index_images().images == 44


def test_table_id_matches_if_patients_come_from_file_names(federation, list_path):
    east_worker = federation.add_hospital(
        opt_outs=list_path, table=TableOptions(patient_from="name")
    )
    labels = east_worker.site.settings.labels
    labels.write_text(labels.read_text().replace(f",{PATIENT_ID},", ",MRN77,"))
    list_path.write_text("MRN77")
    assert east_worker.index_images().images == 44


def test_id_that_is_not_indexed_yet_is_opted_out(east_worker, list_path, tmp_path):
    east_worker.index_images()
    patient = get_patient_images(east_worker)
    labels = east_worker.site.settings.labels
    labels.write_text(labels.read_text().replace(f",{PATIENT_ID},", ",MRN77,"))
    list_path.write_text("MRN77")
    assert run_command(east_worker, "export", tmp_path / "export").exit_code == 0
    assert not contains_sample(tmp_path / "export", patient.samples)


def test_link_to_the_list_is_followed_after_it_changes(federation, list_path, tmp_path):
    east_worker = federation.add_hospital()
    link = tmp_path / "current.txt"
    link.symlink_to(list_path)
    run_command(east_worker, "opt-out", link)
    data_directory = east_worker.site.data_directory
    east_worker.site = SiteContext.from_config(data_directory, load_config(data_directory))
    (tmp_path / "new.txt").write_text(PATIENT_ID)
    link.unlink()
    link.symlink_to(tmp_path / "new.txt")
    assert east_worker.index_images().images == 44


def test_invalid_line_is_reported_only_at_the_hospital(east_worker, list_path):
    east_worker.index_images()
    east_worker.send_heartbeat(starting=True)
    list_path.write_text(f"{PATIENT_ID}\n10455 Mary Major\n")
    for _ in range(3):
        east_worker.run_open_jobs()
    job = get_latest_index_job(east_worker.hospital)
    assert job.failure_code == FailureCode.OPT_OUTS_UNREADABLE
    assert east_worker.hospital.block_reason == "opt_outs_invalid"
    assert "Mary" not in job.explanation
    assert "line 2: '10455 Mary Major'" in run_command(east_worker, "doctor").output
    list_path.write_text(f"{PATIENT_ID}\n10455\n")
    assert "1 of its 2 entries name a patient" in run_command(east_worker, "doctor").output


def test_pixels_and_features_are_erased_from_the_disk(east_worker, list_path):
    data_directory = east_worker.site.data_directory
    east_worker.index_images()
    patient = get_patient_images(east_worker)
    features = np.random.default_rng(0).random(64, np.float32)
    content_hash = patient.entries[0].content_hash
    # An open connection prevents deletion of the log file.
    with Store(data_directory) as running_job_store:
        running_job_store.save_features(content_hash, "key", features)
        list_path.write_text(PATIENT_ID)
        assert run_command(east_worker, "opt-out", list_path).exit_code == 0
        running_job_store.save_features(content_hash, "key", features)
        assert not contains_sample(data_directory, [*patient.samples, features.tobytes()])
        east_worker.index_images()
        assert not contains_sample(data_directory, patient.samples)


def test_watcher_erases_a_patient_without_a_job(east_worker, list_path):
    east_worker.index_images()
    patient = get_patient_images(east_worker)
    list_path.write_text(PATIENT_ID)
    east_worker.site.stop_event.set()
    FileWatcher(east_worker.site).run()
    assert not contains_sample(east_worker.site.data_directory, patient.samples)


def test_upgrade_overwrites_what_an_earlier_release_deleted(tmp_path):
    sample = b"deleted pixels"
    with closing(sqlite3.connect(tmp_path / "store.sqlite3", autocommit=True)) as connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("CREATE TABLE pixels (content TEXT, pipeline TEXT, data BLOB)")
        connection.execute("INSERT INTO pixels VALUES ('', '', ?)", [bytes(5000) + sample * 9000])
        connection.execute("DELETE FROM pixels")
    assert contains_sample(tmp_path, [sample])
    with Store(tmp_path):
        pass
    assert not contains_sample(tmp_path, [sample])


def test_worklist_omits_a_patient_who_has_just_opted_out(federation, east_worker, list_path, users):
    federation.create_study(east_worker)
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    first_path, second_path = list_path.with_name("1.csv"), list_path.with_name("2.csv")
    run_command(east_worker, "worklist", "write", first_path, "--clinician", "clinician")
    patients = {row["patient"] for row in read_rows(first_path)}
    list_path.write_text(patients.pop())
    run_command(east_worker, "worklist", "write", second_path, "--clinician", "clinician")
    assert {row["patient"] for row in read_rows(second_path)} == patients


def write_small_bundle(directory):
    """Add a 32-pixel bundle in the format of release 0.2.1 to `directory`."""
    (path,) = directory.glob("*.bundle")
    pairs = list(read_bundle(path))
    images = [image._replace(pixels=image.pixels[::8, ::8].copy()) for _, image in pairs]
    content = serialise_bundle(pairs[0][0].model_copy(update={"size": 32}), images)
    path.with_name(f"{path.name[:20]}-32.part00000.bundle").write_bytes(content)
    return content


def test_export_removes_the_patient_from_other_sizes_and_temporary_files(
    east_worker, list_path, tmp_path
):
    directory = tmp_path / "export"
    east_worker.index_images()
    patient = get_patient_images(east_worker)
    run_command(east_worker, "export", directory)
    (bundle_path,) = directory.iterdir()
    content = write_small_bundle(directory)
    (directory / "tmpk1lled.draft").write_bytes(content[:-100])
    shutil.copy(bundle_path, directory / f".{bundle_path.name[:20]}-512.part00007.bundle.draft")
    (directory / "tmp-notes.draft").write_text("not ours")
    expected = {item for item in list_exported_images(directory) if item[1] not in patient.images}

    list_path.write_text(PATIENT_ID)
    assert run_command(east_worker, "export", directory).exit_code == 0

    assert list_exported_images(directory) == expected
    assert not contains_sample(directory, [image.encode() for image in patient.images])
    assert (directory / "tmp-notes.draft").exists()


def test_export_is_logged_first_and_applies_a_new_opt_out(
    east_worker, list_path, tmp_path, monkeypatch
):
    directory = tmp_path / "export"
    east_worker.index_images()
    patient = get_patient_images(east_worker)
    fsync, observations = os.fsync, []

    def observe_write(descriptor):
        if not observations and os.fstat(descriptor).st_size > 10**5:
            log_rows = read_rows(east_worker.site.data_directory / "sent.csv")
            observations.append((log_rows[-1]["kind"], list(directory.iterdir())))
            list_path.write_text(PATIENT_ID)
        fsync(descriptor)

    monkeypatch.setattr(export, "MAX_PIXELS_PER_BUNDLE", 16 * 256**2)
    monkeypatch.setattr(os, "fsync", observe_write)
    assert run_command(east_worker, "export", directory).exit_code == 0
    assert observations == [("export", [])]
    assert not contains_sample(directory, patient.samples)


@pytest.fixture
def centralised_run(federation, east_worker, users):
    """Return a centralised run in its first training round, and the id of one of its patients."""
    dataset = federation.freeze_dataset(federation.create_study(east_worker))
    repository = federation.add_repository(east_worker)
    run = launch_run(dataset=dataset, actor=users.coordinator, mode="centralised", rounds=3)
    federation.advance_run(run)
    row = read_manifest(run.participants.get(trains=True).manifest_hash).splits["train"][0]
    with Store(east_worker.site.data_directory) as store:
        patient_id = store.get_entry(row.image).patient_id
    return SimpleNamespace(run=run, repository=repository, patient_id=patient_id)


@pytest.mark.parametrize("is_paused", [False, True])
def test_centralised_run_stops_once_the_opt_out_is_reported_to_the_hub(
    centralised_run, east_worker, list_path, users, is_paused
):
    run = centralised_run.run
    if is_paused:
        pause_run(run=run, actor=users.coordinator)
    list_path.write_text(centralised_run.patient_id)
    east_worker.index_images()
    run.refresh_from_db()
    assert run.state == ("paused" if is_paused else "failed")
    assert not centralised_run.repository.list_open_jobs()
    with pytest.raises(ConflictError, match="east has changed or withdrawn"):
        resume_run(run=run, actor=users.coordinator)


def test_repository_removes_the_patient_after_a_newer_export_of_another_size(
    federation, centralised_run, east_worker, list_path, tmp_path
):
    repository = centralised_run.repository
    patient = get_patient_images(east_worker, centralised_run.patient_id)
    list_path.write_text(centralised_run.patient_id)
    assert run_command(east_worker, "export", tmp_path / "new", "--size", 32).exit_code == 0
    shutil.copytree(tmp_path / "new", repository.image_directory / "new")

    federation.advance_run(centralised_run.run)

    assert "repository cannot find its images" in centralised_run.run.error
    assert not contains_sample(repository.image_directory, patient.samples)
    assert not contains_sample(repository.site.data_directory, patient.samples)
    repository.index_images()
    image_sets = repository.hospital.image_sets.values_list("images", flat=True)
    assert image_sets[0] == image_sets[1]


@pytest.mark.parametrize("layout", ["file", "symlink", "linked directory", "invalid settings"])
def test_backup_excludes_the_opt_out_list_and_the_label_table(east_worker, tmp_path, layout):
    data_directory = east_worker.site.data_directory
    if layout == "linked directory":
        (tmp_path / "lists").mkdir()
        (data_directory / "lists").symlink_to(tmp_path / "lists")
    else:
        (data_directory / "lists").mkdir()
    list_path = data_directory / "lists" / "opt-outs.txt"
    list_path.write_text("patient\n")
    (data_directory / "lists" / "notes.txt").write_text("Not an input.")
    if layout == "symlink":
        (data_directory / "current.txt").symlink_to(list_path)
    labels_path = east_worker.site.settings.labels.copy_into(data_directory)
    with edit_config(data_directory) as config:
        config.settings.labels = labels_path
        config.settings.opt_outs = (
            data_directory / "current.txt" if layout == "symlink" else list_path.resolve()
        )
        if layout == "invalid settings":
            config.settings.min_patients = 0

    assert run_command(east_worker, "backup", tmp_path / "backup.zip").exit_code == 0

    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        names = {name for name in archive.namelist() if name.endswith((".txt", "labels.csv"))}
    assert names == {"lists/notes.txt"}


def test_enrolling_again_accepts_an_irregular_id_from_the_history(
    federation, users, east_worker, list_path
):
    labels = east_worker.site.settings.labels
    labels.write_text(labels.read_text().replace(f",{PATIENT_ID},", ",XKQZ,"))
    east_worker.index_images()
    write_rows(labels, [row for row in read_rows(labels) if row["patient"] != "XKQZ"])
    list_path.write_text("patient\nXKQZ\n")
    token = issue_token(hospital=east_worker.hospital, actor=users.coordinator).token
    worker = federation.enrol_worker("east", token, east_worker.site.settings)
    assert worker.index_images().images == 44


def test_export_before_the_first_catalog_of_a_new_store_retains_the_bundles(east_worker, tmp_path):
    directory = tmp_path / "export"
    east_worker.index_images()
    run_command(east_worker, "export", directory)
    expected = list_exported_images(directory)
    for path in east_worker.site.data_directory.glob("store.sqlite3*"):
        path.unlink()
    with Store(east_worker.site.data_directory) as store:
        files = list_files(east_worker.image_directory, store, lambda *_: None)
        preprocess_new_files(files[:1], east_worker.image_directory, store, lambda *_: None)
    assert "no images to export" in run_command(east_worker, "export", directory).output
    assert list_exported_images(directory) == expected != set()


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_export_empties_the_bundles_if_every_patient_opts_out(
    east_worker, list_path, tmp_path, is_upgraded
):
    directory = tmp_path / "export"
    east_worker.index_images()
    assert run_command(east_worker, "export", directory).exit_code == 0
    if is_upgraded:
        downgrade_store(east_worker)
    rows = read_rows(east_worker.site.settings.labels)
    list_path.write_text("\n".join(row["patient"] for row in rows))
    assert "no images to export" in run_command(east_worker, "export", directory).output
    assert list_exported_images(directory) == set()
