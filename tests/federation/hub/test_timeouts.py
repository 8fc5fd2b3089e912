"""Every wait is bounded, and a timeout is a 503. These also run on PostgreSQL."""

import asyncio
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import httpx2
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.models.signals import pre_migrate
from starlette.requests import Request
from starlette.responses import JSONResponse

from federation import protocol
from federation.accounts.services import create_api_token
from federation.common import timeouts
from federation.common.errors import SetupError
from federation.common.supervisor import ChildProcess, Supervisor
from federation.hospitals.models import Hospital
from federation.hub import admission, health
from federation.hub.middleware import convert_expected_errors
from federation.hub.reconciler import HEARTBEAT_FILE
from federation.runtime import database_timeouts
from federation.runtime.database_timeouts import override_timeouts
from federation.runtime.transient_errors import describe_transient_error
from federation.web import database
from federation.web.database import run_in_executor
from federation.worker.config import build_worker_policy
from tests.harness.concurrency import hold_transaction, lock_tables
from tests.harness.consortium import submit_form

SHORT_TIMEOUT_SECONDS = 0.1


@pytest.fixture
def short_timeouts(users, monkeypatch):
    short = replace(database_timeouts.DEFAULT_TIMEOUTS, lock_seconds=SHORT_TIMEOUT_SECONDS)
    monkeypatch.setattr(database_timeouts, "DEFAULT_TIMEOUTS", short)
    monkeypatch.setattr(health, "PROBE_LOCK_TIMEOUT_SECONDS", SHORT_TIMEOUT_SECONDS)
    # A new thread has no persistent SQLite connection with the previous timeout.
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(database, "_write_executor", executor)
        yield
        executor.submit(lambda: connection.close()).result()


@pytest.fixture
def http_client(users, client):
    """Return a client of the real web server, with the coordinator's session."""
    client.force_login(users.coordinator)
    cookies = {"sessionid": client.cookies["sessionid"].value}
    with httpx2.Client(
        base_url=settings.HUB.url, cookies=cookies, trust_env=False, timeout=60
    ) as http_client:
        http_client.get("/api-tokens/")  # Sets the CSRF cookie.
        yield http_client


def assert_retryable(response, cause="busy"):
    assert (response.status_code, response.headers.get("Retry-After")) == (503, "5")
    assert cause in response.text


def test_lock_timeout_is_503_on_every_route_and_retry_succeeds(
    federation, users, http_client, short_timeouts
):
    east_worker = federation.add_hospital()
    policy = build_worker_policy(east_worker.site.data_directory, east_worker.site.settings)
    heartbeat = protocol.HeartbeatRequest(policy=policy, starting=False)
    rest_headers = {"Authorization": f"Bearer {create_api_token(user=users.coordinator)}"}
    worker_headers = {
        "Authorization": f"Bearer {east_worker.config.credential}",
        protocol.VERSION_HEADER: str(protocol.VERSION),
    }

    def send_writes():
        return [
            submit_form(http_client, "/api-tokens/", days=7),
            http_client.post("/api/v1/hospitals/", json={"name": "west"}, headers=rest_headers),
            http_client.post(
                "/worker/check-in", content=heartbeat.model_dump_json(), headers=worker_headers
            ),
        ]

    with hold_transaction(lambda: lock_tables("hospitals_hospital", "knox_authtoken")):
        responses = send_writes()
        assert http_client.get("/hospitals/").status_code == 200
    for response in responses:
        assert_retryable(response)
    assert "Reload this page" in responses[0].text
    assert responses[1].json()["problems"]
    assert [response.status_code for response in send_writes()] == [200, 201, 200]
    assert Hospital.objects.filter(name="west").count() == 1


def test_timeout_in_middleware_is_503(http_client, monkeypatch):
    def raise_timeout(request):
        raise TimeoutError

    monkeypatch.setattr("django.contrib.auth.get_user", raise_timeout)
    assert_retryable(http_client.get("/hospitals/"))


def test_blocked_writes_do_not_block_reads_and_surplus_writes_time_out(monkeypatch):
    monkeypatch.setattr(timeouts, "LOCK_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(admission, "RUN_SLOT_SECONDS", 0)
    started_methods, may_write = [], asyncio.Event()

    async def application(scope, receive, send):
        await Request(scope, receive).body()
        started_methods.append(scope["method"])
        if scope["method"] == "POST":
            await may_write.wait()
        await JSONResponse({})(scope, receive, send)

    async def send_requests():
        guarded = convert_expected_errors(admission.AdmissionMiddleware(application))
        transport = httpx2.ASGITransport(guarded)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            writes = [
                asyncio.create_task(client.post("/api/v1/"))
                for _ in range(admission.WRITE_SLOT_COUNT + 1)
            ]
            await asyncio.sleep(0)
            assert (await client.get("/")).status_code == 200
            (surplus_write,), writes = await asyncio.wait(
                writes, timeout=30, return_when=asyncio.FIRST_COMPLETED
            )
            assert_retryable(surplus_write.result())
            may_write.set()
            return await asyncio.gather(*writes, client.post("/api/v1/"))

    with ThreadPoolExecutor(1) as executor:
        responses = executor.submit(asyncio.run, send_requests()).result(60)
    assert {response.status_code for response in responses} == {200}
    assert started_methods.count("POST") == len(responses)


def test_queued_call_times_out_but_started_call_completes(monkeypatch):
    monkeypatch.setattr(timeouts, "LOCK_TIMEOUT_SECONDS", SHORT_TIMEOUT_SECONDS)
    has_started, may_return, calls = threading.Event(), threading.Event(), []

    async def submit_calls(executor):
        executor.submit(has_started.set)
        assert has_started.wait(60)
        started = asyncio.create_task(run_in_executor(executor, lambda: may_return.wait(60)))
        await asyncio.sleep(0)
        with pytest.raises(TimeoutError):
            await run_in_executor(executor, lambda: calls.append("queued"))
        may_return.set()
        return await started

    # Playwright may have left an event loop running in the main thread.
    with ThreadPoolExecutor(1) as executor, ThreadPoolExecutor(1) as loop_executor:
        assert loop_executor.submit(asyncio.run, submit_calls(executor)).result(60)
    assert calls == []


def test_statement_timeout_interrupts_query_and_keeps_connection(users):
    endless_query = (
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n FROM numbers) "
        "SELECT count(*) FROM numbers"
    )
    with (
        override_timeouts(statement_seconds=SHORT_TIMEOUT_SECONDS),
        connection.cursor() as cursor,
        pytest.raises(DatabaseError) as caught,
    ):
        cursor.execute(endless_query)
    assert "time limit" in describe_transient_error(caught.value)
    assert Hospital.objects.count() == 0


def read_lock_timeout_milliseconds():
    query = "SELECT setting FROM pg_settings WHERE name = 'lock_timeout'"
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA busy_timeout" if connection.vendor == "sqlite" else query)
        return int(cursor.fetchone()[0])


def test_only_migrations_have_longer_timeouts(users):
    observed = []

    def record_timeout(**kwargs):
        observed.append(read_lock_timeout_milliseconds())

    pre_migrate.connect(record_timeout)
    call_command("migrate", verbosity=0, skip_checks=True)
    pre_migrate.disconnect(record_timeout)
    assert set(observed) == {600_000}
    assert read_lock_timeout_milliseconds() == 10_000


def test_child_process_times_out_and_is_stopped(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    child = ChildProcess("sleeper", [sys.executable, "-c", "import time; time.sleep(60)"], None)
    with pytest.raises(SetupError, match="sleeper has not finished"), Supervisor() as supervisor:
        supervisor.run_to_completion(child, timeout_seconds=0.5)
    assert not child.process or child.process.poll() is not None


@contextmanager
def make_database_read_only():
    """Make this thread's connection read-only, to simulate a read-only database file or server."""
    is_sqlite = connection.vendor == "sqlite"
    statement = "PRAGMA query_only = {}" if is_sqlite else "SET default_transaction_read_only = {}"
    with connection.cursor() as cursor:
        cursor.execute(statement.format("on"))
        yield
        cursor.execute(statement.format("off"))


def test_read_only_database_fails_readiness_and_returns_503(users, api):
    with make_database_read_only():
        statuses = health.run_health_checks(["database", "database_writes"])
        response = api.post("/api/v1/hospitals/", {"name": "west"})
    assert statuses == {"database": "ok", "database_writes": "The hub's storage is read-only."}
    assert_retryable(response, "read-only")


@pytest.mark.parametrize("component", ["database_writes", "disk"])
def test_readiness_fails_when_writes_would_fail(
    http_client, short_timeouts, monkeypatch, request, component
):
    heartbeat_path = settings.HUB.data_directory / HEARTBEAT_FILE
    heartbeat_path.touch()
    request.addfinalizer(heartbeat_path.unlink)
    with ExitStack() as stack:
        if component == "disk":
            usage = shutil.disk_usage(settings.HUB.data_directory)._replace(free=0)
            stack.enter_context(monkeypatch.context()).setattr(
                shutil, "disk_usage", lambda path: usage
            )
        else:
            stack.enter_context(hold_transaction(lambda: lock_tables("throttle")))
        response = http_client.get("/readyz")
        assert [http_client.get(path).status_code for path in ("/livez", "/healthz")] == [200, 200]
    assert response.status_code == 503
    assert [name for name, status in response.json().items() if status != "ok"] == [component]
    assert http_client.get("/readyz").status_code == 200
