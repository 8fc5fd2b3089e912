"""Restore a backup archive. A restore that is interrupted at any point can be run again.

The archive is extracted and verified in a staging directory. A journal then lists the entries that
are moved into the data directory. While the journal exists, no hub or worker starts in that
directory, so a retry can delete the listed entries.
"""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from federation.common.errors import SetupError
from federation.common.files import (
    RESTORE_JOURNAL_FILE,
    compute_file_sha256,
    lock_directory,
    sync_directory,
    write_atomically,
)
from federation.hub.backups import databases, verification
from federation.hub.backups.archives import (
    DUMP_FILE,
    FORMAT_VERSION,
    MANIFEST_FILE,
    SQLITE_SUFFIX,
    list_members,
)
from federation.hub.backups.layouts import LAYOUTS, RESTORED_MARKER_FILE, STAGING_DIRECTORY
from federation.runtime.config import SQLITE_FILE
from preprocessing.filesystem import is_directory, list_directory, path_exists, walk_files

# The entries that an interrupted restore or a failed enrolment leaves in an empty directory.
IGNORED_ENTRIES = ("lost+found", "enrolment.seed", STAGING_DIRECTORY, RESTORE_JOURNAL_FILE)
IGNORED_SUFFIXES = (".lock", ".draft")


@dataclass(frozen=True)
class Journal:
    """The entries that a restore may have installed, and the dump that it may have loaded."""

    entry_names: list[str]
    dump_sha256: str


def restore_backup(
    archive_path: Path, data_directory: Path | None, *, allow_damaged: bool = False
) -> tuple[str, Path, list[str]]:
    """Restore `archive_path` into `data_directory`, or by default into the configured directory.

    Returns the archive's kind, the directory that was written, and the verification errors that
    `allow_damaged` suppressed.
    """
    with _translate_archive_errors(archive_path):
        archive = zipfile.ZipFile(archive_path)
    with archive:
        with _translate_archive_errors(archive_path):
            kind = _read_manifest(archive, archive_path)
            layout = LAYOUTS[kind]
        data_directory = data_directory or layout.get_configured_directory()
        database_url = _get_database_url(archive) if kind == "hub" else ""
        _require_empty_directory(data_directory)
        with (
            lock_directory(data_directory, is_restoring=True),
            _create_staging_directory(data_directory) as staging_directory,
        ):
            _require_empty_directory(data_directory)
            with _translate_archive_errors(archive_path):
                # zipfile confines members to the target directory and creates no symbolic links.
                archive.extractall(staging_directory)
            try:
                problems = _verify_staged_files(kind, staging_directory, allow_damaged)
            except SetupError as error:
                reason = error.message.replace(f"{staging_directory}/", "")
                raise SetupError(f"{archive_path} cannot be restored. {reason}") from None
            _install_staged_files(kind, staging_directory, database_url)
    return kind, data_directory, problems


@contextmanager
def _translate_archive_errors(archive_path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError if a damaged header declares encryption or an unknown method.
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise SetupError(
            f"{archive_path} is damaged, or is not a mammofed backup ({error})."
        ) from None
    except OSError as error:
        raise SetupError(f"Cannot extract {archive_path}: {error}.") from None


def _read_manifest(archive: zipfile.ZipFile, archive_path: Path) -> str:
    """Return the kind of `archive`, after checking its format version and its list of members."""
    manifest = json.loads(archive.read(MANIFEST_FILE))
    if manifest["format"] > FORMAT_VERSION:
        raise SetupError(
            f"{archive_path} is from a newer mammofed: its format is {manifest['format']}; "
            f"expected at most {FORMAT_VERSION}. Upgrade mammofed."
        )
    if missing_names := set(manifest.get("members", [])).difference(archive.namelist()):
        raise SetupError(f"{archive_path} is damaged: {min(missing_names)} is missing.")
    return str(manifest["kind"])


def _get_database_url(archive: zipfile.ZipFile) -> str:
    database_url = os.environ.get("DATABASE_URL", "")
    has_dump = DUMP_FILE in archive.namelist()
    if has_dump and not database_url:
        raise SetupError("The archived hub used PostgreSQL. Set DATABASE_URL to an empty database.")
    if database_url and not has_dump:
        raise SetupError("The archived hub used SQLite. Unset DATABASE_URL.")
    return database_url


def _read_journal(data_directory: Path) -> Journal:
    try:
        return Journal(**json.loads((data_directory / RESTORE_JOURNAL_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return Journal(entry_names=[], dump_sha256="")


def _require_empty_directory(data_directory: Path) -> None:
    ignored_names = {*IGNORED_ENTRIES, *_read_journal(data_directory).entry_names}
    for entry in list_directory(data_directory):
        if entry.name not in ignored_names and entry.suffix not in IGNORED_SUFFIXES:
            raise SetupError(
                f"{data_directory} is not empty: it contains {entry.name}. "
                "Move it, or pass another directory with --home."
            )


@contextmanager
def _create_staging_directory(data_directory: Path) -> Iterator[Path]:
    staging_directory = data_directory / STAGING_DIRECTORY
    _delete_entry(staging_directory)
    staging_directory.mkdir(mode=0o700)
    try:
        yield staging_directory
    finally:
        _delete_entry(staging_directory)


def _verify_staged_files(kind: str, staging_directory: Path, allow_damaged: bool) -> list[str]:
    names = list_members(staging_directory, LAYOUTS[kind])
    if kind == "hospital":
        for name in names:
            if name.endswith(SQLITE_SUFFIX):
                with databases.open_sqlite(staging_directory / name):
                    pass
        verification.verify_hospital_directory(staging_directory)
        return []
    if path_exists(staging_directory / DUMP_FILE):
        with (staging_directory / DUMP_FILE).open("rb", buffering=0) as dump:
            rows = databases.read_dump_rows(dump, verification.REFERENCING_TABLES)
    elif SQLITE_FILE in names:
        with databases.open_sqlite(staging_directory / SQLITE_FILE) as connection:
            rows = databases.read_sqlite_rows(connection, verification.REFERENCING_TABLES)
    else:
        raise SetupError(f"{SQLITE_FILE} is missing.")
    return verification.verify_hub_directory(
        staging_directory, names, rows, allow_damaged=allow_damaged
    )


def _install_staged_files(kind: str, staging_directory: Path, database_url: str) -> None:
    data_directory, layout = staging_directory.parent, LAYOUTS[kind]
    journal_path = data_directory / RESTORE_JOURNAL_FILE
    journal = _read_journal(data_directory)
    dump_sha256 = compute_file_sha256(staging_directory / DUMP_FILE) if database_url else ""
    is_retry = dump_sha256 == journal.dump_sha256
    if database_url and not is_retry and databases.fetch_migration_times(database_url):
        raise SetupError("The database at DATABASE_URL has a hub's tables. Use an empty database.")
    (staging_directory / MANIFEST_FILE).unlink()
    names = [
        entry.name
        for entry in list_directory(staging_directory)
        if layout.includes_path(entry.name) and entry.name != layout.marker_entry
    ]
    # The marker entry moves last, so that a partial restore is not detected as complete.
    names += [RESTORED_MARKER_FILE, layout.marker_entry]
    (staging_directory / RESTORED_MARKER_FILE).touch()
    _restrict_permissions(staging_directory)

    stale_names = sorted({*journal.entry_names, *names})
    write_atomically(journal_path, json.dumps(asdict(Journal(stale_names, dump_sha256))).encode())
    for entry in list_directory(data_directory):
        if entry.name in stale_names:
            _delete_entry(entry)
    if database_url:
        _load_database(database_url, staging_directory / DUMP_FILE, is_retry=is_retry)
    for name in names:
        (staging_directory / name).rename(data_directory / name)
    _delete_entry(staging_directory)
    os.sync()
    journal_path.unlink()
    sync_directory(data_directory)


def _load_database(database_url: str, dump_path: Path, *, is_retry: bool) -> None:
    with dump_path.open("rb", buffering=0) as dump:
        try:
            databases.load_postgresql(database_url, dump)
        except SetupError:
            # The interrupted restore's transaction may have committed, even after its process
            # exited.
            migration_times = databases.fetch_migration_times(database_url) if is_retry else None
            if not migration_times or migration_times != databases.read_migration_times(dump):
                raise


def _restrict_permissions(directory: Path) -> None:
    for path in walk_files(directory):
        path.chmod(0o600)
        for parent in path.relative_to(directory).parents:
            (directory / parent).chmod(0o700)


def _delete_entry(path: Path) -> None:
    if is_directory(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
