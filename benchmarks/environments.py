"""Virtual environments for the peer frameworks, and a loopback-only network namespace."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

PACKAGES = {
    "flower": ["flwr", "torch", "pillow", "safetensors"],
    "flare": ["nvflare"],
}
NO_TELEMETRY_VARIABLES = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
ENVIRONMENTS_DIRECTORY = Path(os.environ.get("BENCH_ENVIRONMENTS", Path(sys.prefix) / "peers"))


def get_peer_interpreter(peer: str) -> Path:
    """Return the interpreter of the virtual environment of `peer`, which is created if missing."""
    marker_file = ENVIRONMENTS_DIRECTORY / peer / "installed"
    if not marker_file.exists():
        subprocess.run([sys.executable, "-m", "venv", marker_file.parent], check=True)
        subprocess.run(
            [marker_file.parent / "bin/pip", "install", "--quiet", *PACKAGES[peer]], check=True
        )
        marker_file.touch()
    return marker_file.parent / "bin/python"


def describe_peer(peer: str) -> str:
    """Return the distribution name and the installed version of `peer`."""
    distribution = PACKAGES[peer][0]
    code = f"from importlib.metadata import version; print(version({distribution!r}))"
    version = subprocess.check_output([get_peer_interpreter(peer), "-c", code], text=True)
    return f"{distribution} {version.strip()}"


def run_in_network_namespace(python: Path | str, module: str, *arguments: object) -> dict[str, Any]:
    """Run `module` in a loopback-only network namespace; parse its last output line as JSON."""
    unshare_command = ["unshare", "--net"]
    if os.geteuid() != 0:
        unshare_command.append("--map-root-user")
    command = [
        *unshare_command,
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
        python,
        "-m",
        module,
        *arguments,
    ]
    output = subprocess.check_output(
        list(map(str, command)), env=os.environ | NO_TELEMETRY_VARIABLES, text=True
    )
    return json.loads(output.splitlines()[-1])
