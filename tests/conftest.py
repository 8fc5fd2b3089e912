"""Fixtures for a hub inside the test process: a real web server and Redis, but no Celery worker.

Tests run the workers' jobs explicitly, so that they can stop between any two steps.
"""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvicorn
from django.conf import settings
from django.core.cache import cache
from django.db import connection
from redis import RedisError

from federation.accounts.models import User
from federation.common.files import create_private_directory
from federation.hub.redis_server import build_redis_command
from federation.runtime.redis_client import get_redis_client
from federation.worker.store import settling
from federation.worker.store.database import Store
from federation.worker.store.scanning import list_files, preprocess_new_files
from tests.harness.waiting import wait_until
from tests.support import Federation, create_api_client


def pytest_configure(config):
    """Make child processes import the `sitecustomize` module that applies the warning filters."""
    patch = pytest.MonkeyPatch()
    patch.setenv(
        "PYTHONPATH", str(Path(__file__).parent / "harness" / "startup"), prepend=os.pathsep
    )
    config.add_cleanup(patch.undo)


@pytest.fixture(scope="session")
def servers():
    def is_redis_ready():
        with suppress(RedisError):
            return get_redis_client().ping()

    with subprocess.Popen(build_redis_command(settings.HUB), stdout=subprocess.DEVNULL) as process:
        config = uvicorn.Config(
            "federation.hub.asgi:application",
            port=settings.HUB.port,
            lifespan="off",
            log_config=None,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started and is_redis_ready())
            yield
        finally:
            server.should_exit = True
            thread.join(5)
            process.terminate()


@pytest.fixture
def users(transactional_db, servers):
    """Return the six standard test users, after clearing Redis and the cache."""
    get_redis_client().flushall()
    cache.clear()
    yield SimpleNamespace(
        coordinator=User.objects.create_user("coordinator", is_coordinator=True),
        other_coordinator=User.objects.create_user("other_coordinator", is_coordinator=True),
        viewer=User.objects.create_user("viewer"),
        steward=User.objects.create_user("steward"),
        clinician=User.objects.create_user("clinician"),
        non_member=User.objects.create_user("non_member"),
    )
    # Drop the append-only triggers so that the tables can be flushed. The flush recreates them.
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("DROP FUNCTION audit_refuse CASCADE")
        else:
            for table in ("auditrecord", "departure"):
                cursor.execute(f"DROP TRIGGER audit_{table}_no_delete")


@pytest.fixture
def api(users):
    return create_api_client(users.coordinator)


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Return a read-only directory with a subdirectory of phantoms for each hospital."""
    from preprocessing.phantoms import write_hospital

    root = tmp_path_factory.mktemp("phantoms")
    for name in ("east", "north"):
        write_hospital(root / name, f"phantom-{name}", seed=1, patient_count=12)
        # Preprocess once; each test's hospital starts from a copy of this store.
        with Store(create_private_directory(root / f"{name}-home")) as store:
            files = list_files(root / name, store, lambda *_: None)
            preprocess_new_files(files, root / name, store, lambda *_: None)
    return root


@pytest.fixture(scope="session")
def backbone():
    from tests.training.torchvision_resnet import write_torchvision_resnet

    write_torchvision_resnet(Path(settings.HUB.backbone))


@pytest.fixture
def federation(users, phantoms, backbone, tmp_path, monkeypatch):
    # A test's edits are complete before its next job, so no job needs to wait for them.
    for name in (
        "SETTLE",
        "TRUNCATED_SETTLE",
        "EMPTY_DIRECTORY_TIMEOUT",
        "MISSING_DIRECTORY_TIMEOUT",
    ):
        monkeypatch.setattr(settling, f"{name}_SECONDS", 0)
    return Federation(users, phantoms, tmp_path)
