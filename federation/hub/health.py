"""Liveness and readiness probes.

Starlette serves them, because monitors connect by IP address and without TLS, which Django rejects.
"""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.utils import timezone
from redis import RedisError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from federation.hub.reconciler import HEARTBEAT_FILE
from federation.runtime.database_timeouts import override_timeouts
from federation.runtime.redis_client import get_redis_client
from federation.runtime.transient_errors import DISK_FULL_MESSAGE, describe_transient_error
from federation.web.database import run_in_executor
from federation.web.expected_errors import RETRY_AFTER_SECONDS

HEARTBEAT_TIMEOUT_SECONDS = 60
PROBE_TIMEOUT_SECONDS = 8
PROBE_LOCK_TIMEOUT_SECONDS: float = 3
MIN_FREE_BYTES = 16 * 1024 * 1024
HEALTHY = "ok"
# Commits a changed row, to the table of Django's cache.
WRITE_PROBE_SQL = """
INSERT INTO throttle (cache_key, value, expires) VALUES ('readyz', '', %s)
ON CONFLICT (cache_key) DO UPDATE SET expires = excluded.expires
"""

_probe_executor = ThreadPoolExecutor(4)


def _check_database() -> str:
    with suppress(DatabaseError), connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
        return HEALTHY
    return "unreachable"


def _check_database_writes() -> str:
    try:
        with (
            override_timeouts(lock_seconds=PROBE_LOCK_TIMEOUT_SECONDS),
            connection.cursor() as cursor,
        ):
            cursor.execute(WRITE_PROBE_SQL, [timezone.now()])
    except DatabaseError as error:
        return describe_transient_error(error) or "unwritable"
    return HEALTHY


def _check_disk() -> str:
    try:
        settings.FILES_ROOT.mkdir(exist_ok=True)
        for directory in (settings.HUB.data_directory, settings.FILES_ROOT):
            if shutil.disk_usage(directory).free < MIN_FREE_BYTES:
                return DISK_FULL_MESSAGE
            with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
                file.write(b"probe")
                os.fsync(file.fileno())
    except OSError as error:
        return describe_transient_error(error) or "unwritable"
    return HEALTHY


def _check_redis() -> str:
    with suppress(RedisError):
        get_redis_client().ping()
        return HEALTHY
    return "unreachable"


def _check_reconciler() -> str:
    with suppress(FileNotFoundError):
        last_heartbeat = (settings.HUB.data_directory / HEARTBEAT_FILE).stat().st_mtime
        if abs(time.time() - last_heartbeat) < HEARTBEAT_TIMEOUT_SECONDS:
            return HEALTHY
    return "silent"


HEALTH_CHECKS = {
    "database": _check_database,
    "redis": _check_redis,
    "reconciler": _check_reconciler,
    "database_writes": _check_database_writes,
    "disk": _check_disk,
}


def run_health_checks(components: Iterable[str]) -> dict[str, str]:
    """Return the status of each of `components`, which are keys of `HEALTH_CHECKS`."""
    return {component: HEALTH_CHECKS[component]() for component in components}


async def _run_check(component: str) -> str:
    with suppress(TimeoutError):
        async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
            return await run_in_executor(_probe_executor, HEALTH_CHECKS[component])
    return "timed out"


def _build_probe(*components: str) -> Callable[[Request], Awaitable[Response]]:
    async def serve_probe(request: Request) -> Response:
        statuses = dict(
            zip(components, await asyncio.gather(*map(_run_check, components)), strict=True)
        )
        is_healthy = all(status == HEALTHY for status in statuses.values())
        if is_healthy:
            return JSONResponse(statuses)
        return JSONResponse(statuses, 503, {"Retry-After": str(RETRY_AFTER_SECONDS)})

    return serve_probe


routes = [
    Route("/livez", _build_probe()),
    Route("/healthz", _build_probe("database", "redis")),
    Route("/readyz", _build_probe(*HEALTH_CHECKS)),
]
