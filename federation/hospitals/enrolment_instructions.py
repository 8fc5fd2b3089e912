"""The enrolment token and setup commands for a hospital's IT. Only the token's digest is stored."""

import shlex
import sys
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit

from django.conf import settings

from federation.common.addresses import is_loopback
from federation.hospitals.models import Hospital

# The package supports one Python version, so workers need the version that runs the hub.
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
CREATE_VENV_COMMAND = f"python{PYTHON_VERSION} -m venv venv && . venv/bin/activate"
HARDWARE_REQUIREMENTS = (
    f"Linux with Python {PYTHON_VERSION}, 4 cores and 8 GB of memory. "
    "10 GB of disk for the software, and 1 GB for every 5,000 images. "
    "An NVIDIA GPU only for fine-tuning."
)


@dataclass(frozen=True)
class EnrolmentInstructions:
    hospital: Hospital
    token: str
    expires_at: datetime
    hardware: str = HARDWARE_REQUIREMENTS
    python_version: str = PYTHON_VERSION

    @property
    def commands(self) -> list[str]:
        enrol_command = shlex.join(["mammofed", "enrol", settings.HUB.url, self.token])
        return [f"{enrol_command} --images DIR --labels FILE --previews POLICY", "mammofed worker"]

    @property
    def package(self) -> str:
        return settings.HUB.package or f"./mammofed-{settings.VERSION}-py3-none-any.whl"

    @property
    def install(self) -> str:
        return f"{CREATE_VENV_COMMAND} && pip install {shlex.quote(self.package)}"

    @property
    def cpu_install(self) -> str:
        install_command = f"uv pip install --torch-backend cpu {shlex.quote(self.package)}"
        return f"{CREATE_VENV_COMMAND} && pip install uv && {install_command}"

    @property
    def offline_install(self) -> list[str]:
        return [
            f"{CREATE_VENV_COMMAND} && pip wheel --wheel-dir wheels {shlex.quote(self.package)}",
            f"{CREATE_VENV_COMMAND} && pip install --no-index --find-links wheels mammofed",
        ]

    @property
    def firewall(self) -> list[str]:
        hub_url = urlsplit(settings.HUB.url)
        broker_url = urlsplit(settings.HUB.broker_url)
        port = hub_url.port or (443 if hub_url.scheme == "https" else 80)
        rules = [f"Outbound to {hub_url.hostname}, TCP port {port}, directly or through a proxy."]
        if broker_url.scheme == "rediss" and not is_loopback(settings.HUB.broker_url):
            broker_port = broker_url.port or 6379
            rules.append(f"Optional: outbound to {broker_url.hostname}, TCP port {broker_port}.")
        return [*rules, "Nothing inbound, unless your PACS is to send images to the worker."]
