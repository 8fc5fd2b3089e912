"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from federation.common.ports import find_free_port


def find_executable(name):
    """Return the path of `name` on PATH, or else in Debian's PostgreSQL directories."""
    if path := shutil.which(name):
        return path
    debian_paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    assert debian_paths, f"{name} was not found; install the PostgreSQL server."
    return str(debian_paths[-1])


class PostgresServer:
    """A server that starts on construction. `durable=False` disables fsync."""

    def __init__(self, *, durable=True, port=None):
        self.directory = Path(tempfile.mkdtemp(prefix="mammofed-postgres-"))
        self.port = port or find_free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
        self._options = f"-p {self.port} -h 127.0.0.1 -k {self.directory}"
        if not durable:
            self._options += " -F"
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_command(
            "initdb", "-U", "hub", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N"
        )
        self.start_server()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_server_immediately()
        shutil.rmtree(self.directory)

    def create_database(self, name):
        """Create the empty database `name`, and return its URL."""
        with psycopg.connect(self.build_database_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.build_database_url(name)

    def start_server(self):
        self._run_command("pg_ctl", "start", "-l", self.directory / "log", "-o", self._options)

    def stop_server_immediately(self):
        """Stop the server without a checkpoint, so that the next start runs crash recovery."""
        self._run_command("pg_ctl", "stop", "-m", "immediate")

    def build_database_url(self, name):
        return f"postgresql://hub@127.0.0.1:{self.port}/{name}"

    def _run_command(self, name, *arguments):
        command = [find_executable(name), "-D", self.directory / "data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self.directory, check=True, stdout=subprocess.DEVNULL
        )
