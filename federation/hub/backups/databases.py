"""Consistent snapshots of a SQLite or PostgreSQL database that is in use, and their rows."""

import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from federation.common.errors import SetupError
from federation.hub.backups.temporary_files import create_partial_file

LOCK_TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS = 25
CLIENT_TIMEOUT_SECONDS = 3600
MIGRATIONS_TABLE = "django_migrations"

type RowsByTable = dict[str, list[dict[str, Any]]]


@contextmanager
def open_sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a read transaction, or raise `SetupError` if `path` is damaged."""
    if not path.stat().st_size:  # SQLite would treat the file as a new database.
        raise SetupError(f"{path} is damaged: the file is empty.")
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            connection.execute("BEGIN")
            (result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if result != "ok":
                raise SetupError(f"{path} is damaged: {' '.join(result.split())}.")
            yield connection
    except sqlite3.OperationalError as error:
        raise SetupError(f"{path} cannot be copied: {error}.") from None
    except sqlite3.Error as error:
        raise SetupError(f"{path} is damaged: {error}.") from None


@contextmanager
def copy_sqlite(source: sqlite3.Connection, directory: Path) -> Iterator[IO[bytes]]:
    """Yield a copy of `source`, from `open_sqlite`, as an unlinked file in `directory`.

    The read transaction of `source` prevents `backup` from retrying a lock without a timeout.
    """
    with create_partial_file(directory) as (file, path):
        # SQLite writes to an unlinked database only if it needs neither a journal nor a lock.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            target.execute("PRAGMA synchronous = OFF")
            path.unlink()
            source.backup(target)
        yield file


def read_sqlite_rows(connection: sqlite3.Connection, tables: Collection[str]) -> RowsByTable:
    """Return the rows of each table in `tables` that exists in the database of `connection`."""
    rows_by_table: RowsByTable = {}
    for (table,) in connection.execute("SELECT name FROM sqlite_master").fetchall():
        if table in tables:
            cursor = connection.execute(f"SELECT * FROM {table}")  # noqa: S608 - one of `tables`
            columns = [column[0] for column in cursor.description]
            rows_by_table[table] = [dict(zip(columns, row, strict=True)) for row in cursor]
    return rows_by_table


@contextmanager
def dump_postgresql(url: str, directory: Path) -> Iterator[IO[bytes]]:
    """Yield a dump of the database at `url`, as an unlinked file in `directory`."""
    with tempfile.TemporaryFile(dir=directory, buffering=0) as dump:
        lock_option = f"--lock-wait-timeout={LOCK_TIMEOUT_SECONDS}s"
        _run_client("pg_dump", "--format=custom", lock_option, url=url, stdout=dump)
        yield dump


def read_dump_rows(dump: IO[bytes], tables: Collection[str]) -> RowsByTable:
    """Return the rows of each table in `tables` that exists in `dump`, an unbuffered file."""
    dump.seek(0)
    table_options = [f"--table={table}" for table in tables]
    script = _run_client("pg_restore", "--data-only", "--file=-", *table_options, stdin=dump)
    return _parse_copy_statements(script)


def load_postgresql(url: str, dump: IO[bytes]) -> None:
    """Restore `dump` to `url` in one transaction, which fails if the tables already exist."""
    dump.seek(0)
    options = ("--single-transaction", "--no-owner", "--no-privileges")
    _run_client("pg_restore", *options, url=url, stdin=dump)


def fetch_migration_times(url: str) -> set[datetime]:
    """Return when each migration was applied at `url`. The timestamps identify a hub's database."""
    import psycopg

    try:
        with psycopg.connect(url, connect_timeout=CONNECT_TIMEOUT_SECONDS) as connection:
            connection.execute(f"SET statement_timeout = '{LOCK_TIMEOUT_SECONDS}s'")
            rows = connection.execute("SELECT applied FROM django_migrations").fetchall()
    except psycopg.errors.UndefinedTable:
        return set()
    except psycopg.Error as error:
        raise SetupError(f"The database at DATABASE_URL cannot be read: {error}") from None
    return {applied_at for (applied_at,) in rows}


def read_migration_times(dump: IO[bytes]) -> set[datetime]:
    rows = read_dump_rows(dump, [MIGRATIONS_TABLE]).get(MIGRATIONS_TABLE, [])
    return {datetime.fromisoformat(row["applied"]) for row in rows}


def _parse_copy_statements(script: str) -> RowsByTable:
    """Parse the COPY statements in `script`. Values keep their backslash escapes."""
    rows_by_table: RowsByTable = {}
    pattern = r"^COPY \S+\.(\w+) \((.*?)\) FROM stdin;\n(.*?)^\\\.$"
    for table, column_list, data in re.findall(pattern, script, re.MULTILINE | re.DOTALL):
        columns = [column.strip('"') for column in column_list.split(", ")]
        rows_by_table[table] = [
            {
                column: None if value == r"\N" else value
                for column, value in zip(columns, line.split("\t"), strict=True)
            }
            for line in data.split("\n")[:-1]
        ]
    return rows_by_table


def _run_client(
    program: str,
    *arguments: str,
    url: str = "",
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.PIPE,
) -> str:
    """Run the PostgreSQL client `program`, and return its output unless `stdout` is a file."""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    if not shutil.which(program):
        raise SetupError(f"{program} is not on PATH. Install PostgreSQL's client programs.")
    command = [program, *arguments]
    environment = {"PGCONNECT_TIMEOUT": str(CONNECT_TIMEOUT_SECONDS), **os.environ}
    if url:
        parameters = conninfo_to_dict(url)
        # The password goes in the environment, because every local user can read a command line.
        if "password" in parameters:
            environment["PGPASSWORD"] = str(parameters.pop("password"))
        command += ["--no-password", f"--dbname={make_conninfo('', **parameters)}"]
    try:
        result = subprocess.run(
            command,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            errors="replace",
            timeout=CLIENT_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{program} timed out after {CLIENT_TIMEOUT_SECONDS} s.") from None
    if result.returncode:
        raise SetupError(f"{program} failed, and changed nothing. {result.stderr.strip()[:1000]}")
    return result.stdout or ""
