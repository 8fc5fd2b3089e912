import shutil
import socket
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from federation.cli import main
from federation.common.ports import find_free_port
from federation.hospitals.services import revoke_hospital
from federation.protocol import get_broker_username
from federation.runtime.redis_client import get_redis_client
from federation.worker.doctor import connection, host
from tests.federation.worker.test_tls import https_port  # noqa: F401


def run_doctor(*arguments):
    """Run `mammofed doctor` with `arguments`; return its failures and warnings by check name."""
    result = CliRunner().invoke(main, ["doctor", *map(str, arguments)])
    problems = {}
    for line in result.output.splitlines():
        status, check_name, message = line.split(maxsplit=2)
        if status in ("FAIL", "warn"):
            problems[check_name] = f"{status} {message}"
    has_failure = any(problem.startswith("FAIL") for problem in problems.values())
    assert result.exit_code == (1 if has_failure else 0)
    return problems


@pytest.fixture
def east_worker(federation):
    return federation.add_hospital()


def test_valid_configuration_passes_and_the_worker_stays_offline(east_worker):
    assert run_doctor("--home", east_worker.site.data_directory).keys() <= {"GPU"}
    assert east_worker.hospital.connection_status == "offline"


def test_each_failed_check_is_reported_with_its_fix(east_worker, monkeypatch):
    shutil.rmtree(east_worker.image_directory / "images")
    (east_worker.image_directory / "labels.csv").write_text("file,colour\na.png,red\n")
    get_redis_client().acl_deluser(get_broker_username(east_worker.hospital.pk))
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: time.time() + 900))
    monkeypatch.setattr(host, "MIN_FREE_BYTES", 10**18)
    expected_fixes = {
        "Clock": "Enable NTP",
        "Redis": "--https-only",
        "Images": "correct share is mounted",
        "Labels": "--column birads=",
        "Disk": "Increase the free space",
    }
    problems = run_doctor("--home", east_worker.site.data_directory)
    for check_name, expected_fix in expected_fixes.items():
        assert expected_fix in problems[check_name]


def test_revoked_credentials_and_version_mismatch_are_reported(east_worker, users, monkeypatch):
    revoke_hospital(hospital=east_worker.hospital, actor=users.coordinator)
    assert "new token" in run_doctor("--home", east_worker.site.data_directory)["Credentials"]
    monkeypatch.setattr(connection, "PIPELINE_VERSION", 99)
    assert "Install the same" in run_doctor("--home", east_worker.site.data_directory)["Version"]


def test_connection_is_checked_without_enrolment(https_port, monkeypatch):  # noqa: F811
    assert "--ca" in run_doctor(f"https://127.0.0.1:{https_port}")["Connection"]
    closed_address = f"127.0.0.1:{find_free_port()}"
    assert "firewall" in run_doctor(f"https://{closed_address}")["Connection"]
    problems = run_doctor(f"https://127.0.0.1:{https_port}", "--proxy", f"http://{closed_address}")
    assert "through the proxy" in problems["Connection"]

    def raise_resolution_error(*_):
        raise socket.gaierror("Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", raise_resolution_error)
    assert "DNS" in run_doctor(f"https://localhost:{https_port}")["Name"]
