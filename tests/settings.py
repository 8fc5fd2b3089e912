"""The hub's production settings, with a temporary data directory and unused ports."""

import atexit
import os
import shutil
import tempfile

from federation.common.hub_environment import clear_hub_variables
from federation.common.ports import find_free_port
from tests.harness.postgres import PostgresServer

_data_directory = tempfile.mkdtemp(prefix="mammofed-test-")
atexit.register(shutil.rmtree, _data_directory, ignore_errors=True)
clear_hub_variables()
_is_postgresql = os.environ.get("TEST_DATABASE") == "postgresql"
if _is_postgresql:
    _server = PostgresServer(durable=False)
    atexit.register(_server.__exit__)
    os.environ["DATABASE_URL"] = _server.create_database("hub")
os.environ.update(
    MAMMOFED_BACKBONE=f"{_data_directory}/backbone",
    MAMMOFED_HOME=_data_directory,
    MAMMOFED_PORT=str(find_free_port()),
    MAMMOFED_REDIS_PORT=str(find_free_port()),
)

from federation.hub.settings import *  # noqa: E402, F403
from federation.hub.settings import DATABASES, HUB  # noqa: E402

if not _is_postgresql:
    # Use a file, so that the server's threads and the test share one database.
    DATABASES["default"]["TEST"] = {"NAME": HUB.data_directory / "test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
RAISE_ON_LOCK_INVERSION = True
