"""Write a backup archive atomically, after verifying that its source is intact."""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from federation.common.errors import SetupError
from federation.common.files import lock_file, require_complete_restore
from federation.hub.backups import databases, verification
from federation.hub.backups.layouts import LAYOUTS, DirectoryLayout
from federation.hub.backups.temporary_files import create_file_on_success
from federation.runtime.backup_lock import BACKUP_LOCK_FILE
from federation.runtime.config import SQLITE_FILE
from preprocessing.filesystem import (
    is_directory,
    is_regular_file,
    is_symlink,
    list_directory,
    path_exists,
)

# Format 2 lists its members in the manifest, and a hospital's archive may have any members.
FORMAT_VERSION = 2
MANIFEST_FILE = "mammofed-backup.json"
DUMP_FILE = "postgresql.dump"
SQLITE_SUFFIX = ".sqlite3"
CHUNK_BYTES = 1024 * 1024


def create_backup(
    kind: str, data_directory: Path, archive_path: Path, *, allow_damaged: bool = False
) -> list[str]:
    """Archive `data_directory`, whose layout is `LAYOUTS[kind]`, to `archive_path`.

    The database is copied first: every file that it references exists by then, and the backup lock
    prevents their deletion. Returns the verification errors that `allow_damaged` suppressed.
    """
    if path_exists(archive_path):
        raise SetupError(f"{archive_path} exists. Choose another name.")
    require_complete_restore(data_directory)
    problems = []
    try:
        with (
            lock_file(data_directory / BACKUP_LOCK_FILE),
            create_file_on_success(archive_path) as file,
            zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
        ):
            if kind == "hub":
                problems = _archive_hub(archive, data_directory, archive_path.parent, allow_damaged)
            else:
                _archive_hospital(archive, data_directory, archive_path.parent)
            manifest = {"format": FORMAT_VERSION, "kind": kind, "members": archive.namelist()}
            archive.writestr(MANIFEST_FILE, json.dumps(manifest))
    except OSError as error:
        raise SetupError(
            f"Cannot use {error.filename or archive_path}: {error.strerror}."
        ) from None
    return problems


def _archive_hub(
    archive: zipfile.ZipFile, data_directory: Path, temporary_directory: Path, allow_damaged: bool
) -> list[str]:
    if database_url := os.environ.get("DATABASE_URL"):
        with databases.dump_postgresql(database_url, temporary_directory) as dump:
            rows = databases.read_dump_rows(dump, verification.REFERENCING_TABLES)
            _write_member(archive, DUMP_FILE, dump)
    elif path_exists(data_directory / SQLITE_FILE):
        with (
            databases.open_sqlite(data_directory / SQLITE_FILE) as connection,
            databases.copy_sqlite(connection, temporary_directory) as copy,
        ):
            rows = databases.read_sqlite_rows(connection, verification.REFERENCING_TABLES)
            _write_member(archive, SQLITE_FILE, copy)
    else:
        raise SetupError(
            f"{data_directory} has no database. If the hub uses PostgreSQL, set DATABASE_URL."
        )
    names = [name for name in list_members(data_directory, LAYOUTS["hub"]) if name != SQLITE_FILE]
    problems = verification.verify_hub_directory(
        data_directory, names, rows, allow_damaged=allow_damaged
    )
    for name in names:
        archive.write(data_directory / name, name)
    return problems


def _archive_hospital(
    archive: zipfile.ZipFile, data_directory: Path, temporary_directory: Path
) -> None:
    from federation.worker.privacy.pseudonyms import load_pseudonym_key

    verification.verify_hospital_directory(data_directory)
    # A pseudonym key that is created lazily would be missing from this backup.
    load_pseudonym_key(data_directory)
    layout, input_paths = LAYOUTS["hospital"], _list_input_paths(data_directory)
    for name in list_members(data_directory, layout, input_paths):
        if name.endswith(SQLITE_SUFFIX):
            with (
                databases.open_sqlite(data_directory / name) as connection,
                databases.copy_sqlite(connection, temporary_directory) as copy,
            ):
                _write_member(archive, name, copy)
    for name in list_members(data_directory, layout, input_paths):
        with suppress(FileNotFoundError):  # A running worker may delete a file after the listing.
            path = data_directory / name
            if not (
                name.endswith(SQLITE_SUFFIX)
                or _is_input_file(path, input_paths)
                or _is_backup_archive(path)
            ):
                archive.write(path, name)


def _list_input_paths(data_directory: Path) -> tuple[Path, ...]:
    """Return the paths of the inputs, which are excluded even if they are in `data_directory`.

    A restored copy of the opt-out list or the label table would undo later opt-outs. `site.json` is
    not validated, because a backup accepts an invalid setting.
    """
    from federation.worker.config import CONFIG_FILE, RECEIVED_DIRECTORY

    document = json.loads((data_directory / CONFIG_FILE).read_bytes())
    settings = document.get("choices") if isinstance(document, dict) else None
    if not isinstance(settings, dict):
        return ()
    values = [settings.get(name) for name in ("images", "labels", "opt_outs")]
    paths = [Path(value) for value in values if isinstance(value, str)]
    return tuple(path for path in paths if path != data_directory / RECEIVED_DIRECTORY)


def _is_input_file(path: Path, input_paths: tuple[Path, ...]) -> bool:
    """Return whether `path` is the same file as one of `input_paths`, through any links."""
    for input_path in input_paths:
        with suppress(OSError):
            if path.samefile(input_path):
                return True
    return False


def list_members(
    data_directory: Path, layout: DirectoryLayout, excluded_paths: tuple[Path, ...] = ()
) -> list[str]:
    """Return the relative path of each file in `data_directory` that belongs in a backup."""

    def walk_directory(directory: Path, depth: int) -> Iterator[str]:
        for path in list_directory(directory):
            name = path.relative_to(data_directory).as_posix()
            if not layout.includes_path(name) or path in excluded_paths:
                continue
            if is_regular_file(path):
                yield name
            elif is_directory(path):
                # An entry such as `received` or `files/runs` may link to another volume.
                if depth < 2 or not is_symlink(path):
                    yield from walk_directory(path, depth + 1)
            elif is_symlink(path):
                path.stat()  # Raises if the symlink dangles: its volume may be unmounted.

    return list(walk_directory(data_directory, 0))


def _is_backup_archive(path: Path) -> bool:
    """Return whether `path` is an earlier backup, which would double the new archive's size."""
    if path.suffix == ".dcm":
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return MANIFEST_FILE in archive.namelist()
    return False


def _write_member(archive: zipfile.ZipFile, name: str, file: IO[bytes]) -> None:
    file.seek(0)
    with archive.open(name, "w", force_zip64=True) as member:
        shutil.copyfileobj(file, member, CHUNK_BYTES)
