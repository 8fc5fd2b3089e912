"""An I/O error is never treated as a missing file."""

import errno
import os
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from django.conf import settings

from federation.cli import main
from federation.worker.executor import attempt_job
from federation.worker.privacy.pseudonyms import Pseudonymiser, PseudonymKeyError
from federation.worker.store.scanning import find_image_paths
from preprocessing.batch import find_images
from preprocessing.filesystem import walk_files


@contextmanager
def inject_io_error(failing_path, functions=("stat", "lstat")):
    """Make each of the `os` module's `functions` raise EIO for `failing_path`."""

    def wrap_function(function):
        def call_or_raise(path=".", *args, **kwargs):
            if not isinstance(path, int) and os.fsdecode(path).rstrip("/") == str(failing_path):
                raise OSError(errno.EIO, os.strerror(errno.EIO), str(failing_path))
            return function(path, *args, **kwargs)

        return call_or_raise

    with pytest.MonkeyPatch.context() as patch:
        for name in functions:
            patch.setattr(os, name, wrap_function(getattr(os, name)))
        yield


def expect_io_error():
    return pytest.raises(OSError, match=os.strerror(errno.EIO))


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_pseudonym_key_is_not_replaced(tmp_path):
    expected = Pseudonymiser(tmp_path).compute_pseudonym("patient", "1")
    with (
        inject_io_error(tmp_path / "pseudonym.key"),
        pytest.raises(PseudonymKeyError, match=os.strerror(errno.EIO)),
    ):
        Pseudonymiser(tmp_path).compute_pseudonym("patient", "1")
    assert Pseudonymiser(tmp_path).compute_pseudonym("patient", "1") == expected


def test_a_key_that_links_to_an_unmounted_volume_is_not_replaced(tmp_path):
    (tmp_path / "pseudonym.key").symlink_to(tmp_path / "volume" / "key")
    with pytest.raises(PseudonymKeyError, match="No such file"):
        Pseudonymiser(tmp_path).compute_pseudonym("patient", "1")
    assert (tmp_path / "pseudonym.key").is_symlink()


def test_a_hub_secret_is_not_replaced():
    expected = settings.HUB.get_secret("totp")
    with inject_io_error(settings.HUB.data_directory / "secrets" / "totp"), expect_io_error():
        settings.HUB.get_secret("totp")
    assert settings.HUB.get_secret("totp") == expected


def test_a_paused_worker_claims_no_job(federation):
    worker = federation.add_hospital()
    worker.send_heartbeat(starting=True)
    (job,) = worker.list_open_jobs()
    assert run_command("pause", "--home", worker.site.data_directory).exit_code == 0
    with inject_io_error(worker.site.data_directory / "paused"):
        attempt_job(worker.site, job.pk)
    job.refresh_from_db()
    assert job.state == "queued"


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("site.json", ["stat", "lstat"]),
        ("pseudonym.key", ["stat", "lstat"]),
        ("store.sqlite3", ["stat", "lstat"]),
        ("received", ["scandir", "listdir"]),
    ],
)
def test_a_backup_fails_instead_of_omitting_a_file(federation, tmp_path, name, functions):
    worker = federation.add_hospital()
    worker.index_images()
    (worker.site.data_directory / "received").mkdir()
    (worker.site.data_directory / "received" / "1.dcm").touch()
    with inject_io_error(worker.site.data_directory / name, functions):
        result = run_command(
            "backup", tmp_path / "backup.zip", "--home", worker.site.data_directory
        )
    assert result.exit_code == 1
    assert f"{worker.site.data_directory / name}: Input/output error" in result.output
    assert not (tmp_path / "backup.zip").exists()


def test_a_backup_fails_if_the_key_links_to_an_unmounted_volume(federation, tmp_path):
    data_directory = federation.add_hospital().site.data_directory
    (data_directory / "pseudonym.key").unlink(missing_ok=True)
    (data_directory / "pseudonym.key").symlink_to(tmp_path / "volume" / "key")
    result = run_command("backup", tmp_path / "backup.zip", "--home", data_directory)
    assert result.exit_code == 1
    assert "pseudonym.key: No such file" in result.output


def test_a_symlink_to_a_directory_is_followed_only_at_the_root(tmp_path):
    (tmp_path / "1.bundle").touch()
    (tmp_path / "latest").symlink_to(".")
    assert list(walk_files(tmp_path / "latest")) == [tmp_path / "latest" / "1.bundle"]


def test_a_backup_does_not_overwrite_an_existing_file(federation, tmp_path):
    data_directory = federation.add_hospital().site.data_directory
    backup_path = tmp_path / "backup.zip"
    backup_path.write_text("earlier backup")
    with inject_io_error(backup_path):
        assert run_command("backup", backup_path, "--home", data_directory).exit_code == 1
    assert backup_path.read_text() == "earlier backup"


def test_received_images_are_not_dropped_from_the_index(tmp_path):
    for name in ("images", "received"):
        (tmp_path / name).mkdir()
    with inject_io_error(tmp_path / "received", ["scandir", "listdir"]), expect_io_error():
        find_image_paths(tmp_path / "images", tmp_path)


def test_an_image_directory_is_not_reported_as_missing(tmp_path):
    with inject_io_error(tmp_path), expect_io_error():
        find_images(tmp_path)


def test_an_export_fails_if_it_cannot_list_the_bundles_to_replace(federation, tmp_path):
    worker = federation.add_hospital()
    worker.index_images()
    output_directory = tmp_path / "export"
    output_directory.mkdir()
    with inject_io_error(output_directory, ["scandir", "listdir"]):
        result = run_command("export", output_directory, "--home", worker.site.data_directory)
    assert result.exit_code == 1
    assert "Input/output error" in result.output


def test_a_repository_retains_its_images_if_it_cannot_list_its_bundles(federation):
    worker = federation.add_hospital()
    worker.index_images()
    repository = federation.add_repository(worker)
    image_count = repository.hospital.inventory.counts.images
    with inject_io_error(repository.image_directory, ["scandir", "listdir"]):
        assert repository.index_images().images == image_count > 0
