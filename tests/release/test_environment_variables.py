"""Test the effect of each environment variable that release 0.2.1 documented.

Other modules in this package cover `MAMMOFED_SITE_HOME`, `MAMMOFED_METRICS_TOKEN` and
`DATABASE_URL`.
"""

import json
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from aiosmtpd.controller import Controller

from tests.harness.processes import BackgroundProcess
from tests.release.command_line import invoke_command
from tests.release.deployment import find_free_port
from tests.release.tls_proxy import create_server_context

HUB_ADDRESS = "127.0.0.2"
PROXY_ADDRESS = "127.0.0.3"


class MailRecorder:
    def __init__(self):
        self.envelopes = []

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture(scope="module")
def hub(fixture_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    shutil.copytree(fixture_directory / "sqlite" / "homes" / "hub", directory / "hub")
    (directory / "backbone").mkdir()
    manifest = json.loads((fixture_directory / "sqlite" / "manifest.json").read_text())
    mail_server = Controller(MailRecorder(), hostname="127.0.0.1", port=find_free_port())
    port = find_free_port()
    variables = {
        "MAMMOFED_HOME": directory / "hub",
        "MAMMOFED_HOST": HUB_ADDRESS,
        "MAMMOFED_PORT": port,
        "MAMMOFED_URL": "https://hub.example",
        "MAMMOFED_PROXIES": PROXY_ADDRESS,
        "MAMMOFED_PACKAGE": "mammofed-from-a-mirror",
        "MAMMOFED_REDIS_PORT": find_free_port(),
        "MAMMOFED_PUBLIC_REDIS_URL": "rediss://broker.example:6380/0",
        "MAMMOFED_BACKBONE": directory / "backbone",
        "MAMMOFED_OIDC_ISSUER": f"http://{HUB_ADDRESS}:{port}",
        "MAMMOFED_OIDC_CLIENT_ID": "client",
        "MAMMOFED_OIDC_CLIENT_SECRET": "secret",
        "MAMMOFED_OIDC_NAME": "Example Identity",
        "EMAIL_URL": f"smtp://127.0.0.1:{mail_server.port}",
        "EMAIL_FROM": "studies@sender.example",
        "HF_HUB_OFFLINE": 1,
    }
    headers = {
        "Authorization": f"Bearer {manifest['tokens']['cora']}",
        "Host": "hub.example",
        "X-Forwarded-Proto": "https",
    }
    mail_server.start()
    try:
        with (
            BackgroundProcess(directory / "hub.log", "hub", **variables) as process,
            httpx2.Client(
                base_url=f"http://{HUB_ADDRESS}:{port}",
                headers=headers,
                transport=httpx2.HTTPTransport(local_address=PROXY_ADDRESS),
                timeout=60,
            ) as proxy,
        ):
            process.wait_for_output(variables["MAMMOFED_URL"])
            yield SimpleNamespace(
                proxy=proxy, variables=variables, manifest=manifest, mail=mail_server.handler
            )
    finally:
        mail_server.stop()


def test_only_the_configured_proxy_is_trusted(hub):
    assert hub.proxy.get("/api/v1/studies/").status_code == 200
    url = hub.proxy.base_url.join("/api/v1/studies/")
    response = httpx2.get(url, headers=hub.proxy.headers, trust_env=False)
    assert response.headers["Location"] == "https://hub.example/api/v1/studies/"


def test_enrolment_instructions_contain_the_url_package_and_public_redis(hub):
    instructions = hub.proxy.post("/api/v1/hospitals/", json={"name": "new"}).json()
    assert hub.variables["MAMMOFED_URL"] in instructions["commands"][0]
    assert hub.variables["MAMMOFED_PACKAGE"] in instructions["install"]
    assert "broker.example" in " ".join(instructions["firewall"])


def test_managed_redis_listens_on_the_configured_port(hub):
    with socket.create_connection(("127.0.0.1", hub.variables["MAMMOFED_REDIS_PORT"]), 10) as redis:
        redis.sendall(b"PING\r\n")
        assert redis.recv(100).startswith(b"-NOAUTH")


def test_backbone_is_read_from_the_configured_directory(hub):
    path = f"/api/v1/datasets/{hub.manifest['dataset']}/runs/"
    response = hub.proxy.post(path, json={"preset": "pretrained"})
    assert str(hub.variables["MAMMOFED_BACKBONE"]) in response.json()["detail"]


def test_sign_in_page_lists_the_configured_provider(hub):
    assert hub.variables["MAMMOFED_OIDC_NAME"] in hub.proxy.get("/sign-in/").text


def test_email_is_sent_with_the_configured_server_and_sender(hub):
    path = f"/api/v1/studies/{hub.manifest['study']}/invitations/"
    hub.proxy.post(path, json={"role": "viewer", "email": "invited@hub.example"})
    senders = [
        mail.mail_from for mail in hub.mail.envelopes if "invited@hub.example" in mail.rcpt_tos
    ]
    assert senders == [hub.variables["EMAIL_FROM"]]


def test_external_redis_is_verified_with_the_configured_ca(fixture_directory, tmp_path):
    context = create_server_context(fixture_directory / "inputs" / "server.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        variables = {
            "MAMMOFED_HOME": tmp_path / "hub",
            "MAMMOFED_PORT": find_free_port(),
            "REDIS_URL": f"rediss://default:password@127.0.0.1:{listener.getsockname()[1]}/0",
            "MAMMOFED_REDIS_CA": fixture_directory / "inputs" / "ca.pem",
        }
        shutil.copytree(fixture_directory / "sqlite" / "homes" / "hub", tmp_path / "hub")
        with BackgroundProcess(tmp_path / "hub.log", "hub", **variables):
            with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
                first_command = connection.recv(4096)
            listener.close()
    assert first_command.startswith(b"*")  # A RESP array, sent only after the handshake.


def test_web_process_count_is_read(tmp_path):
    variables = {"MAMMOFED_HOME": str(tmp_path), "MAMMOFED_WEB_PROCESSES": "several"}
    result = invoke_command("engine", "list", "--hub", **variables)
    assert result.exit_code == 1
    assert "MAMMOFED_WEB_PROCESSES" in result.stderr


@pytest.mark.parametrize("variable", ["MAMMOFED_URL", "POSTGRES_PASSWORD", "TLS_FOLDER"])
def test_compose_file_reads_its_documented_variable(variable):
    assert "${" + variable in (Path(__file__).parents[2] / "deploy" / "compose.yaml").read_text()
