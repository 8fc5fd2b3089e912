"""An engine's child process, and the client for its ping, run and end endpoints."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import httpx2

from federation.common.hub_environment import is_hub_variable
from federation.common.ports import LOOPBACK_HOST, find_free_port
from federation.common.supervisor import ChildProcess
from federation.engines.callback_server import POLL_INTERVAL_SECONDS, CallbackServer
from federation.engines.errors import EngineError, EngineTimeoutError
from federation.engines.installed import Engine

STARTUP_TIMEOUT_SECONDS = 240
SHUTDOWN_TIMEOUT_SECONDS = 5
PING_PATH = "/api/ping"
RUN_PATH = "/api/run"
END_PATH = "/api/end"


class EngineProcess(ExitStack):
    """A context manager that starts `engine` in `working_directory` and kills it on exit.

    `check_cancelled` is called at each poll, and raises an exception to cancel the current call.
    """

    def __init__(
        self,
        engine: Engine,
        working_directory: Path,
        variables: dict[str, Any],
        check_cancelled: Callable[[], None],
    ) -> None:
        super().__init__()
        self._engine = engine
        self._check_cancelled = check_cancelled
        port = find_free_port()
        api_variables = {
            "api_ping_url": PING_PATH,
            "api_run_url": RUN_PATH,
            "api_end_url": END_PATH,
            "api_host": LOOPBACK_HOST,
            "api_port": str(port),
        }
        variables_path = working_directory / "platform_vars.json"
        variables_path.write_text(json.dumps(variables | api_variables))
        environment = {
            name: value for name, value in os.environ.items() if not is_hub_variable(name)
        }
        self._child = ChildProcess(
            engine.id,
            [argument.replace("{vars}", str(variables_path)) for argument in engine.command],
            log_file=None,
            working_directory=working_directory,
            environment=environment | {"PLATFORM_VARS": str(variables_path)},
        )
        self._http = httpx2.Client(
            base_url=f"http://{LOOPBACK_HOST}:{port}", trust_env=False, timeout=engine.timeout + 5
        )

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            # Requests block in a separate thread, so an unresponsive engine can still be killed.
            self._executor = self.enter_context(ThreadPoolExecutor(2))
            self.callback(self._http.close)
            self._callback_server = self.enter_context(CallbackServer())
            try:
                self._child.spawn()
            except OSError as error:
                raise EngineError(f"The engine cannot be started: {error}") from None
            self.callback(self._child.kill_group)
            self._wait_until_ready()
            on_failure.pop_all()
        return self

    def run_use_case(self, use_case: str) -> None:
        """Start `use_case` and wait for its callback. Raises `EngineError` unless it succeeds."""
        deadline = time.monotonic() + self._engine.timeout
        query = {"use_case": use_case, "callback_url": self._callback_server.create_callback_url()}
        try:
            status = self._send_request("POST", RUN_PATH, deadline, params=query, json={})
        except httpx2.TransportError as error:
            raise EngineError(
                f"The engine did not respond to {RUN_PATH} for {use_case}: {error}"
            ) from None
        if status != httpx2.codes.OK:
            raise EngineError(
                f"The engine's {RUN_PATH} returned status {status} for {use_case}; expected 200."
            )
        while (payload := self._callback_server.poll_payload()) is None:
            self._check_process(deadline, f"{use_case} took over {self._engine.timeout:g} s")
        if payload.get("SUCCESS") is not True:
            message = str(payload.get("message", 'The callback body lacks "SUCCESS": true.'))
            raise EngineError(f"The engine failed in {use_case}: {message[:2000]}")

    def request_shutdown(self) -> bool:
        """Call /api/end and return whether the process exited within the shutdown timeout."""
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        with suppress(httpx2.TransportError, EngineError):
            self._send_request("POST", END_PATH, deadline, json={})
        while self._get_exit_code() is None and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_SECONDS)
        return self._get_exit_code() is not None

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + min(STARTUP_TIMEOUT_SECONDS, self._engine.timeout)
        while True:
            # A container's published port resets connections until the engine listens on it.
            with suppress(httpx2.TransportError):
                status = self._send_request("GET", PING_PATH, deadline)
                if status != httpx2.codes.OK:
                    raise EngineError(
                        f"The engine's {PING_PATH} returned status {status}; expected 200."
                    )
                return
            self._check_process(deadline, f"no response to {PING_PATH}")
            time.sleep(POLL_INTERVAL_SECONDS)

    def _send_request(self, method: str, path: str, deadline: float, **options: Any) -> int:
        """Send `method` to `path` and return the status code.

        Checks the process and `deadline` while the request is pending.
        """

        def fetch_status_code() -> int:
            with self._http.stream(method, path, **options) as response:
                return response.status_code

        future: Future[int] = self._executor.submit(fetch_status_code)
        while True:
            with suppress(TimeoutError):
                return future.result(POLL_INTERVAL_SECONDS)
            self._check_process(deadline, f"no response to {path}")

    def _check_process(self, deadline: float, timeout_detail: str) -> None:
        """Raise if the call is cancelled, the process has exited or `deadline` has passed."""
        self._check_cancelled()
        exit_code = self._get_exit_code()
        if exit_code is not None and not self._callback_server.has_payload:
            raise EngineError(f"The engine exited with status {exit_code}.")
        if time.monotonic() > deadline:
            raise EngineTimeoutError(f"The engine timed out and was killed: {timeout_detail}.")

    def _get_exit_code(self) -> int | None:
        return self._child.process.poll() if self._child.process else None
