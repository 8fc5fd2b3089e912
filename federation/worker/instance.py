"""The id that distinguishes a worker from one that runs on a copy of its data directory."""

import socket
from pathlib import Path

from federation.common.tokens import compute_digest

BOOT_ID_PATH = Path("/proc/sys/kernel/random/boot_id")


def compute_instance_id(data_directory: Path) -> str:
    """Return an id for `data_directory` that changes with a copy or a reboot, but not a restart.

    The directory lock allows one process per id. If a starting worker has the id of the hub's
    current worker, the previous process has therefore exited.
    """
    try:
        host_id = BOOT_ID_PATH.read_text()
    except OSError:
        host_id = socket.gethostname()
    directory_stat = data_directory.stat()
    return compute_digest(f"{host_id} {directory_stat.st_dev} {directory_stat.st_ino}")
