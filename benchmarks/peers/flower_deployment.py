"""Flower's deployment runtime: a SuperLink, one SuperNode per hospital, and `flwr run`."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from flwr.app import ArrayRecord, Message, MetricRecord
from flwr.serverapp.strategy import FedAvg

from benchmarks.peers.common import ProcessGroup, read_timestamps, record_timestamp

ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    # By default a task waits up to 1 s to start. A shorter poll interval takes CPU from training.
    "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
}
PORT = 9200  # The SuperLink's port. The SuperNodes use the following ports.

CONNECTION_TOML = f"""
[superlink.benchmark]
address = "127.0.0.1:{PORT}"
insecure = true
"""
PYPROJECT_TEMPLATE = """
[project]
name = "benchmark"
version = "1.0.0"
description = "A benchmark"
license = "MIT"

[tool.flwr.app]
publisher = "mammofed"

[tool.flwr.app.components]
serverapp = "{server}:server_app"
clientapp = "{client}:client_app"

[tool.flwr.app.config]
{settings}
"""


class TimedFedAvg(FedAvg):
    """Flower's FedAvg, with a timestamp per round. A failed hospital fails the run."""

    def __init__(self, hospital_count: int, *, validate: bool) -> None:
        super().__init__(
            fraction_evaluate=float(validate),
            min_train_nodes=hospital_count,
            min_evaluate_nodes=hospital_count,
            min_available_nodes=hospital_count,
        )

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        aggregated = super().aggregate_train(server_round, _require_successful_replies(replies))
        record_timestamp("aggregated")
        return aggregated

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        return super().aggregate_evaluate(server_round, _require_successful_replies(replies))


def _require_successful_replies(replies: Iterable[Message]) -> list[Message]:
    replies = list(replies)
    if errors := [reply.error.reason for reply in replies if reply.has_error()]:
        raise RuntimeError(f"A hospital's ClientApp returned an error: {errors[0]}")
    return replies


@contextmanager
def record_completion() -> Iterator[None]:
    """Record a "finished" or "failed" timestamp when a ServerApp's block exits.

    The SuperLink keeps running in both cases, so its exit status cannot be used.
    """
    try:
        yield
    except Exception:
        record_timestamp("failed")
        raise
    record_timestamp("finished")


def start_deployment(group: ProcessGroup, hospital_count: int) -> int:
    """Start a SuperLink and `hospital_count` SuperNodes; return the SuperLink's pid when ready."""
    superlink_pid = group.start_process(
        "superlink",
        *("flower-superlink", "--insecure", "--port", PORT),
        "--disable-runtime-dependency-installation",
    )
    group.wait_for_port(PORT)
    names = [f"supernode-{index}" for index in range(hospital_count)]
    for index, name in enumerate(names):
        group.start_process(
            name,
            *("flower-supernode", "--insecure", "--superlink", f"127.0.0.1:{PORT}"),
            *("--port", PORT + 1 + index, "--node-config", f"hospital={index}"),
        )
    group.wait_until(lambda: all("SuperNode ID" in group.read_log(name) for name in names))
    time.sleep(3)  # Exclude the startup of each node's SuperExec from the launch time.
    return superlink_pid


def run_app(
    group: ProcessGroup, server_module: str, client_module: str, settings: Mapping[str, object]
) -> None:
    """Submit the apps in `server_module` and `client_module`, and wait for the run to finish."""
    app_directory, flower_directory = group.directory / "app", group.directory / ".flwr"
    for directory in app_directory, flower_directory:
        directory.mkdir(exist_ok=True)
    (flower_directory / "config.toml").write_text(CONNECTION_TOML)
    lines = "\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())
    (app_directory / "pyproject.toml").write_text(
        PYPROJECT_TEMPLATE.format(server=server_module, client=client_module, settings=lines)
    )
    group.start_process("submit", sys.executable, "-m", __name__, app_directory)
    group.wait_until(lambda: read_timestamps("finished"))


if __name__ == "__main__":
    # Equivalent to `flwr run`, but timed from after the imports, which are not server time.
    from flwr.cli.app import app as command

    record_timestamp("submitted")
    command(["run", sys.argv[1], "benchmark"])
