import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from django.conf import settings
from django.db import connection

from federation.cli import main
from federation.common.errors import SetupError
from federation.common.files import lock_directory, write_content_addressed
from federation.hub.backups import restoring
from federation.worker.config import edit_config
from federation.worker.store.database import Store
from preprocessing.filesystem import walk_files
from studies.datasets.manifests import get_manifest_directory
from studies.datasets.models import DatasetPartition
from studies.runs.models import Run


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def backup(federation, tmp_path):
    east_worker = federation.add_hospital()
    east_worker.index_images()
    assert (
        invoke_cli(
            "backup", tmp_path / "east.zip", "--home", east_worker.site.data_directory
        ).exit_code
        == 0
    )
    return east_worker.site.data_directory, tmp_path / "east.zip"


def test_restore_preserves_key_store_and_private_permissions(backup, tmp_path):
    data_directory, archive_path = backup
    restored_directory = tmp_path / "restored"
    assert invoke_cli("restore", archive_path, "--home", restored_directory).exit_code == 0
    assert (restored_directory / "pseudonym.key").read_bytes() == (
        data_directory / "pseudonym.key"
    ).read_bytes()
    assert Store(restored_directory).list_entries() == Store(data_directory).list_entries() != []
    assert not any(
        path.stat().st_mode & 0o077
        for path in (archive_path, restored_directory, restored_directory / "site.json")
    )


def test_backup_and_restore_reject_existing_targets(backup):
    data_directory, archive_path = backup
    assert "exists" in invoke_cli("backup", archive_path, "--home", data_directory).output
    assert "is not empty" in invoke_cli("restore", archive_path, "--home", data_directory).output


def test_corrupt_archive_restores_no_files(backup, tmp_path):
    _, archive_path = backup
    restored_directory = tmp_path / "restored"
    data = bytearray(archive_path.read_bytes())
    data[len(data) // 2] ^= 1
    archive_path.write_bytes(data)
    assert "is damaged" in invoke_cli("restore", archive_path, "--home", restored_directory).output
    assert [path for path in restored_directory.iterdir() if path.suffix != ".lock"] == []


def test_restore_rejects_newer_format_version(tmp_path):
    archive_path = tmp_path / "later.zip"
    with zipfile.ZipFile(archive_path, "w") as archive:
        archive.writestr("mammofed-backup.json", '{"format": 99, "kind": "hub"}')
    assert (
        "newer mammofed"
        in invoke_cli("restore", archive_path, "--home", tmp_path / "restored").output
    )


def copy_archive(source_path, target_path, name, content):
    """Copy an archive with `content` as its member `name`, or without it if `content` is None."""
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
        for member_name in source.namelist():
            if member_name != name:
                target.writestr(member_name, source.read(member_name))
            elif content is not None:
                target.writestr(name, content)
    return target_path


def zero_second_page(content):
    return content[:4096] + bytes(4096) + content[8192:]


HOSPITAL_DAMAGE = [
    ("pseudonym.key", lambda _: None),
    ("pseudonym.key", lambda _: b""),
    ("pseudonym.key", lambda _: b"k" * 32),
    ("site.json", lambda content: content[:50]),
    ("store.sqlite3", lambda _: b""),
    ("store.sqlite3", lambda content: content[: len(content) // 2]),
    ("store.sqlite3", zero_second_page),
]


def test_damaged_hospital_is_neither_backed_up_nor_restored(backup, tmp_path):
    data_directory, archive_path = backup
    output_directory, restored_directory = tmp_path / "output", tmp_path / "restored"
    output_directory.mkdir()
    for name, damage_content in HOSPITAL_DAMAGE:
        path = data_directory / name
        original_content = path.read_bytes()
        content = damage_content(original_content)
        path.unlink()
        if content is not None:
            path.write_bytes(content)
        result = invoke_cli("backup", output_directory / "b.zip", "--home", data_directory)
        assert (result.exit_code, name in result.output) == (1, True), result.output
        assert list(output_directory.iterdir()) == []
        path.write_bytes(original_content)

        damaged_path = copy_archive(archive_path, tmp_path / "damaged.zip", name, content)
        result = invoke_cli("restore", damaged_path, "--home", restored_directory)
        assert (result.exit_code, name in result.output) == (1, True), result.output
        assert not (restored_directory / "site.json").exists()

    damaged_path = copy_archive(archive_path, tmp_path / "damaged.zip", "sent.csv", None)
    result = invoke_cli("restore", damaged_path, "--home", restored_directory)
    assert "sent.csv is missing" in result.output


def test_hospital_backup_excludes_only_caches_and_the_restored_marker(federation, tmp_path):
    data_directory = federation.add_hospital().site.data_directory
    with edit_config(data_directory) as config:
        config.settings.images = data_directory / "images"
    included_names = {"consent.json", "state/ledger.json", "received/1.dcm"}
    for name in {*included_names, "restored", "downloads/1", "last.draft", "images/1.dcm"}:
        (data_directory / name).parent.mkdir(exist_ok=True)
        (data_directory / name).write_text("content")
    os.mkfifo(data_directory / "pipe")
    for archive_path in (data_directory / "earlier.zip", tmp_path / "b.zip"):
        assert invoke_cli("backup", archive_path, "--home", data_directory).exit_code == 0
    assert invoke_cli("restore", tmp_path / "b.zip", "--home", tmp_path / "new").exit_code == 0
    restored_names = {
        str(path.relative_to(tmp_path / "new")) for path in walk_files(tmp_path / "new")
    }
    assert restored_names >= {*included_names, "site.json", "pseudonym.key", "store.sqlite3"}
    assert restored_names.isdisjoint({"downloads/1", "last.draft", "images/1.dcm", "earlier.zip"})
    assert (tmp_path / "new" / "restored").read_bytes() == b""


def kill_backup_while_copying(data_directory, archive_path, setup_code=""):
    script = f"""
import os, signal, sys, zipfile
from federation.cli import main
{setup_code}
zipfile._ZipWriteFile.close = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", script, "backup", archive_path, "--home", data_directory]
    assert subprocess.run(command, timeout=120).returncode == -signal.SIGKILL


def test_killed_backup_leaves_no_copy(backup, tmp_path):
    data_directory, _ = backup
    archive_path = tmp_path / "output" / "b.zip"
    archive_path.parent.mkdir()
    original_paths = set(walk_files(tmp_path))
    kill_backup_while_copying(data_directory, archive_path)
    new_paths = set(walk_files(tmp_path)) - original_paths
    assert {path.name for path in new_paths} <= {"store.sqlite3-shm", "store.sqlite3-wal"}

    kill_backup_while_copying(data_directory, archive_path, "del os.O_TMPFILE")
    assert [path.suffix for path in archive_path.parent.iterdir()] == [".partial"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(os, "O_TMPFILE")
        assert invoke_cli("backup", archive_path, "--home", data_directory).exit_code == 0
    assert list(archive_path.parent.iterdir()) == [archive_path]


def interrupt_restore(archive_path, data_directory, rename_count):
    """Interrupt a restore of `archive_path` after `rename_count` renames, without cleanup.

    Returns whether the restore was interrupted.
    """
    rename_path, renamed_paths = Path.rename, []
    with pytest.MonkeyPatch.context() as patch:

        def rename_or_interrupt(path, target):
            if len(renamed_paths) == rename_count:
                patch.setattr(restoring, "_delete_entry", lambda _: None)
                raise KeyboardInterrupt
            renamed_paths.append(rename_path(path, target))

        patch.setattr(Path, "rename", rename_or_interrupt)
        return invoke_cli("restore", archive_path, "--home", data_directory).exit_code != 0


@pytest.fixture
def skip_sync(monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)


@pytest.mark.usefixtures("skip_sync")
def test_interrupted_restore_blocks_the_directory_and_can_be_retried(backup, tmp_path):
    data_directory, archive_path = backup
    rename_count = 0
    while interrupt_restore(archive_path, directory := tmp_path / str(rename_count), rename_count):
        with pytest.raises(SetupError, match="is incomplete"), lock_directory(directory):
            pass
        assert invoke_cli("restore", archive_path, "--home", directory).exit_code == 0
        with (
            lock_directory(directory),
            Store(directory) as store,
            Store(data_directory) as original,
        ):
            assert store.list_entries() == original.list_entries()
        assert not (directory / ".restore").exists()
        rename_count += 1
    assert rename_count >= 5


@pytest.fixture
def hub(federation, api, tmp_path, monkeypatch):
    """Return a copy of the hub with a registered model, and the names of its referenced files."""
    run = federation.launch_run(federation.add_hospital(), rounds=1)
    federation.complete_run(run)
    api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Pilot"})
    backbone_path = write_content_addressed(settings.FILES_ROOT / "backbones", b"backbone")
    Run.objects.update(trainer_options={"backbone_sha256": backbone_path.name})
    manifest_hashes = [
        *run.participants.values_list("manifest_hash", flat=True),
        *DatasetPartition.objects.values_list("manifest_hash", flat=True),
        *DatasetPartition.objects.values_list("uncurated_manifest_hash", flat=True),
    ]
    paths = {run.version.path, backbone_path, *(item.path for item in run.checkpoints.all())}
    paths |= {get_manifest_directory() / manifest_hash for manifest_hash in manifest_hashes}
    names = sorted(str(path.relative_to(settings.HUB.data_directory)) for path in paths)
    data_directory = tmp_path / "hub"
    shutil.copytree(settings.HUB.data_directory / "secrets", data_directory / "secrets")
    for name in names:
        (data_directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(settings.HUB.data_directory / name, data_directory / name)
    if connection.vendor == "sqlite":
        connection.cursor().execute("VACUUM INTO %s", [str(data_directory / "hub.sqlite3")])
    else:
        result = invoke_cli("backup", tmp_path / "hub.zip", "--home", data_directory)
        assert "not a hub's database" in result.output
        server_url = settings.HUB.database_url.rpartition("/")[0]
        monkeypatch.setenv("DATABASE_URL", f"{server_url}/{connection.settings_dict['NAME']}")
    return data_directory, names


def test_hub_with_a_damaged_file_is_backed_up_only_on_request(hub, tmp_path):
    data_directory, names = hub
    archive_path = tmp_path / "hub.zip"
    assert invoke_cli("backup", tmp_path / "intact.zip", "--home", data_directory).exit_code == 0
    for name in names:
        path = data_directory / name
        content = path.read_bytes()
        path.write_bytes(content[:-1])
        assert (
            f"{name} is damaged"
            in invoke_cli("backup", archive_path, "--home", data_directory).output
        )
        path.unlink()
        assert (
            f"{name} is missing"
            in invoke_cli("backup", archive_path, "--home", data_directory).output
        )
        assert not archive_path.exists()
        path.write_bytes(content)
    secret_path = data_directory / "secrets" / "django"
    moved_path = secret_path.rename(tmp_path / "secret")
    result = invoke_cli("backup", archive_path, "--home", data_directory)
    assert f"{secret_path} is missing" in result.output
    moved_path.rename(secret_path)

    (data_directory / names[0]).unlink()
    result = invoke_cli("backup", archive_path, "--home", data_directory, "--allow-damaged")
    assert (result.exit_code, f"{names[0]} is missing" in result.output) == (0, True)
    result = invoke_cli("restore", archive_path, "--home", tmp_path / "restored")
    assert (result.exit_code, f"{names[0]} is missing" in result.output) == (1, True)
