"""Utilities for the peers' scripts. numpy is the only package common to their environments."""

import argparse
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

Weights = dict[str, NDArray[np.float32]]

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
TENSOR_COUNT = 20
TIMESTAMP_DIRECTORY_VARIABLE = (
    "BENCHMARK_STAMPS"  # The environment variable that contains the timestamp directory's path.
)
STALL_TIMEOUT_SECONDS = 300  # Maximum time without an aggregated round.


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--megabytes", type=float, default=1, help="the model's size")
    parser.add_argument("--hospitals", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=4)
    return parser.parse_args()


def generate_random_model(megabytes: float) -> Weights:
    return {
        f"t{index:02}": tensor for index, tensor in enumerate(_generate_random_tensors(megabytes))
    }


def _generate_random_tensors(megabytes: float) -> Iterator[NDArray[np.float32]]:
    generator = np.random.default_rng(0)
    size = round(megabytes * 1e6 / 4 / TENSOR_COUNT)
    return (generator.standard_normal(size, np.float32) for _ in range(TENSOR_COUNT))


def get_hospital_update(hospital_index: int) -> tuple[np.float32, int]:
    """Return the delta that `hospital_index` adds to each weight, and its reported image count.

    The deltas differ between hospitals because Flower deduplicates equal tensors.
    """
    return np.float32(0.001 * (hospital_index + 1)), 100 * (hospital_index + 1)


def check_aggregated_tensor(
    tensor: NDArray[np.float32], megabytes: float, hospital_count: int, round_count: int
) -> None:
    """Raise `RuntimeError` unless `tensor` includes the updates of all `hospital_count` hospitals.

    `tensor` is the first tensor of the model after `round_count` rounds. Without this check, a
    round that dropped a hospital would be measured as fast.
    """
    deltas, image_counts = zip(*map(get_hospital_update, range(hospital_count)), strict=True)
    expected = next(
        _generate_random_tensors(megabytes)
    )  # The full model would inflate the server's RSS.
    if not np.allclose(
        tensor, expected + round_count * np.average(deltas, weights=image_counts), atol=1e-4
    ):
        raise RuntimeError(
            f"The model after {round_count} rounds is not the weighted average of "
            f"{hospital_count} hospitals' updates."
        )


def record_timestamp(event: str) -> None:
    """Append the current time to the file of `event`.

    On Linux, all processes share one monotonic clock.
    """
    now = time.monotonic()
    with (Path(os.environ[TIMESTAMP_DIRECTORY_VARIABLE]) / event).open("a") as file:
        file.write(f"{now}\n")


def read_timestamps(event: str) -> list[float]:
    path = Path(os.environ[TIMESTAMP_DIRECTORY_VARIABLE]) / event
    return sorted(map(float, path.read_text().split())) if path.exists() else []


def compute_round_durations() -> list[float]:
    return [later - earlier for earlier, later in pairwise(read_timestamps("aggregated"))]


def print_measurements(memory_monitor: PeakMemoryMonitor) -> None:
    measurements = {
        "round_seconds": compute_round_durations(),
        "launch_seconds": read_timestamps("training")[0] - read_timestamps("submitted")[0],
        "server_megabytes": memory_monitor.megabytes,
    }
    print(json.dumps(measurements))


def read_process_tree_rss(root_pids: Iterable[int]) -> dict[int, int]:
    """Return the RSS in bytes of `root_pids` and all their descendants, by pid."""
    children: dict[int, list[int]] = {}
    page_counts: dict[int, int] = {}
    for entry in os.scandir("/proc"):
        if entry.name.isdigit():
            with suppress(OSError, IndexError):  # The process exited after the listing.
                fields = Path(entry.path, "stat").read_bytes().rpartition(b")")[2].split()
                page_counts[int(entry.name)] = int(fields[21])
                children.setdefault(int(fields[1]), []).append(int(entry.name))
    pids = [pid for pid in root_pids if pid in page_counts]
    for pid in pids:
        pids.extend(children.pop(pid, []))
    return {pid: page_counts[pid] * os.sysconf("SC_PAGE_SIZE") for pid in pids}


class PeakMemoryMonitor:
    """Samples the peak total RSS of processes and their descendants, in units of 10^6 bytes."""

    def __init__(self, get_root_pids: Callable[[], Iterable[int]]) -> None:
        self.megabytes = 0.0
        self._get_root_pids = get_root_pids
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._sample_memory, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def _sample_memory(self) -> None:
        while True:
            self.megabytes = max(
                self.megabytes, sum(read_process_tree_rss(self._get_root_pids()).values()) / 1e6
            )
            if self._stop_event.wait(0.05):
                return


class ProcessGroup:
    """A peer's server and client processes, with a temporary directory for files and logs."""

    def __init__(self, directory: Path, environment: Mapping[str, str]) -> None:
        self.directory = directory
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._environment = {
            **os.environ,
            # The peers look up their helper executables on PATH.
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(REPOSITORY_ROOT),
            "PYTHONUNBUFFERED": "1",
            "HOME": str(directory),
            "TMPDIR": str(directory),
            "no_proxy": "*",
            **environment,
        }

    def start_process(self, name: str, *command: object) -> int:
        with (self.directory / f"{name}.log").open("wb") as log_file:
            self._processes[name] = subprocess.Popen(
                [str(argument) for argument in command],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                cwd=self.directory,
                env=self._environment,
                start_new_session=True,
            )
        return self._processes[name].pid

    def run_process(self, name: str, *command: object) -> None:
        self.start_process(name, *command)
        self.wait_until(lambda: self._processes[name].poll() == 0)

    def read_log(self, name: str) -> str:
        return (self.directory / f"{name}.log").read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object]) -> None:
        start_time = time.monotonic()
        while not condition():
            for name, process in self._processes.items():
                if process.poll():
                    raise RuntimeError(f"Process {name} exited with status {process.returncode}.")
            if read_timestamps("failed"):
                raise RuntimeError("The peer's server recorded a 'failed' event; see its log.")
            if (
                time.monotonic()
                > max([start_time, *read_timestamps("aggregated")]) + STALL_TIMEOUT_SECONDS
            ):
                raise TimeoutError(f"No round was aggregated for {STALL_TIMEOUT_SECONDS} seconds.")
            time.sleep(0.1)

    def wait_for_port(self, port: int) -> None:
        def is_port_open() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_until(is_port_open)

    def print_logs(self) -> None:
        for name in self._processes:
            print(f"--- {name}", *self.read_log(name).splitlines()[-30:], sep="\n", file=sys.stderr)

    def kill_processes(self) -> None:
        """Kill the processes and their descendants; each FLARE job has a separate process group."""
        leaders = [process.pid for process in self._processes.values() if process.poll() is None]
        for pid in read_process_tree_rss(leaders):
            with suppress(ProcessLookupError):
                os.killpg(os.getpgid(pid), signal.SIGKILL)
        for process in self._processes.values():
            if process.returncode:
                with suppress(ProcessLookupError):  # A crash may leave orphaned children.
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def open_process_group(environment: Mapping[str, str]) -> Iterator[ProcessGroup]:
    """Yield a `ProcessGroup` with `environment`; kill its processes on exit, error or SIGTERM."""
    require_loopback_only()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.environ[TIMESTAMP_DIRECTORY_VARIABLE] = directory
        group = ProcessGroup(Path(directory), environment)
        try:
            yield group
        except Exception:
            group.print_logs()
            raise
        finally:
            group.kill_processes()


def require_loopback_only() -> None:
    """Exit if any network interface other than loopback is up.

    The peers run without authentication, listen on all interfaces or make outbound connections.
    """
    active_interfaces = [
        name for _, name in socket.if_nameindex() if name != "lo" and _is_interface_up(name)
    ]
    if active_interfaces:
        sys.exit(
            f"The network interface {active_interfaces[0]} is up. "
            "Run this in a loopback-only network namespace: "
            "unshare --net sh -c 'ip link set lo up; COMMAND'"
        )


def _is_interface_up(interface: str) -> bool:
    """Return whether `interface` is up.

    Uses ioctl, because /sys shows the network namespace of the process that mounted it.
    """
    get_flags_request, up_flag = 0x8913, 1  # SIOCGIFFLAGS and IFF_UP.
    with socket.socket() as handle:
        response = fcntl.ioctl(handle, get_flags_request, struct.pack("40s", interface.encode()))
    return bool(struct.unpack_from("H", response, 16)[0] & up_flag)
