"""Backups of release 0.2.1 are verified on restore, and an interrupted restore can be retried."""

import zipfile

import pytest

from tests.federation.hub.test_backups import copy_archive, interrupt_restore, invoke_cli
from tests.harness.postgres import PostgresServer


@pytest.fixture(params=["sqlite", "postgresql"])
def hub_archive_path(request, fixture_directory, monkeypatch):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    archive_path = fixture_directory / request.param / "backups" / "hub.zip"
    if request.param == "sqlite":
        yield archive_path
        return
    with PostgresServer(durable=False) as server:
        monkeypatch.setenv("DATABASE_URL", server.create_database("hub"))
        yield archive_path


def test_incomplete_hub_backup_is_rejected_and_interrupted_restore_is_retried(
    hub_archive_path, tmp_path
):
    data_directory = tmp_path / "hub"
    with zipfile.ZipFile(hub_archive_path) as archive:
        names = archive.namelist()
    for prefix in ("files/backbones/", "files/runs/15/"):
        name = next(name for name in names if name.startswith(prefix))
        damaged_path = copy_archive(hub_archive_path, tmp_path / "damaged.zip", name, None)
        result = invoke_cli("restore", damaged_path, "--home", data_directory)
        assert (result.exit_code, f"{name} is missing" in result.output) == (1, True), result.output

    assert interrupt_restore(hub_archive_path, data_directory, rename_count=1)
    result = invoke_cli("restore", hub_archive_path, "--home", data_directory)
    assert result.exit_code == 0, result.output
    assert (data_directory / "restored").exists()
    result = invoke_cli("backup", tmp_path / "again.zip", "--home", data_directory)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(("key", "message"), [(None, "is missing"), (b"k" * 32, "does not match")])
def test_hospital_backup_without_its_key_is_rejected(fixture_directory, tmp_path, key, message):
    archive_path = fixture_directory / "sqlite" / "backups" / "east.zip"
    damaged_path = copy_archive(archive_path, tmp_path / "damaged.zip", "pseudonym.key", key)
    result = invoke_cli("restore", damaged_path, "--home", tmp_path / "east")
    assert (result.exit_code, f"pseudonym.key {message}" in result.output) == (1, True)
