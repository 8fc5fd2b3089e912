"""Start and stop all the processes of a hub."""

import os
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from importlib import import_module
from pathlib import Path

from federation.common.errors import SetupError
from federation.common.files import lock_directory
from federation.common.ports import LOOPBACK_HOST
from federation.common.supervisor import ChildProcess, Supervisor, build_python_command
from federation.hub.redis_server import build_redis_command
from federation.runtime.config import HubConfig

STARTUP_TIMEOUT_SECONDS = 120
MIGRATION_TIMEOUT_SECONDS = 12 * 3600


@contextmanager
def run_hub(
    config: HubConfig, *, log_directory: Path | None = None, with_django: bool = False
) -> Iterator[Supervisor]:
    """Start the hub, and yield its supervisor once `/healthz` succeeds.

    Child processes log to files in `log_directory`, or to this terminal if `log_directory` is
    `None`. Unless `with_django` is set, migrations run in a child, so that this process never
    imports Django.
    """

    def build_child(name: str, command: list[str]) -> ChildProcess:
        log_file = log_directory / f"{name}.log" if log_directory else None
        return ChildProcess(name, command, log_file)

    # The web processes share one socket, whose backlog queues connections during a restart.
    with (
        lock_directory(config.data_directory),
        _open_listening_socket(config.host, config.port) as listener,
        Supervisor() as supervisor,
    ):
        shutil.rmtree(config.data_directory / "engines", ignore_errors=True)
        if not config.external_redis_url:
            _open_listening_socket(LOOPBACK_HOST, config.managed_redis_port).close()
            supervisor.start_group(build_child("redis", build_redis_command(config)))
        # With one malloc arena per thread, glibc retains a large request's memory in each arena.
        os.environ.setdefault("MALLOC_ARENA_MAX", "2")
        os.environ["DJANGO_SETTINGS_MODULE"] = "federation.hub.settings"
        if with_django:
            import_module("federation.hub.migration").migrate_database()
        else:
            supervisor.run_to_completion(
                build_child("migration", build_python_command("federation.hub.migration")),
                timeout_seconds=MIGRATION_TIMEOUT_SECONDS,
            )
        web_process = build_child(
            "web", build_python_command("federation.hub.web_server", listener.fileno())
        )
        supervisor.start_group(
            *(
                replace(web_process, inherited_descriptors=[listener.fileno()])
                for _ in range(config.web_process_count)
            ),
            build_child("celery", build_python_command("federation.hub.celery_worker")),
        )
        _wait_until_healthy(config, supervisor)
        yield supervisor


def _open_listening_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on port {port} of {host}: {error.strerror}. Choose another port."
        ) from None


def _wait_until_healthy(config: HubConfig, supervisor: Supervisor) -> None:
    host = {"0.0.0.0": LOOPBACK_HOST, "::": "::1"}.get(config.host, config.host)  # noqa: S104
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    last_response = "none"
    while time.monotonic() < deadline:
        supervisor.check_crash_loops()
        with closing(HTTPConnection(host, config.port, timeout=5)) as connection:
            try:
                connection.request("GET", "/healthz")
                response = connection.getresponse()
                if response.status == HTTPStatus.OK:
                    return
                last_response = response.read().decode()
            except (OSError, HTTPException) as error:
                last_response = str(error)
        time.sleep(0.1)
    raise SetupError(
        f"The hub was not healthy after {STARTUP_TIMEOUT_SECONDS} s. Last response: {last_response}"
    )
