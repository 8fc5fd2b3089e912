"""TLS verification with a private CA, against an HTTPS server and a Redis server on loopback."""

import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import trustme
from redis import Redis, RedisError

from federation.common.errors import SetupError
from federation.common.ports import find_free_port
from federation.hub.redis_server import find_redis_executable
from federation.worker.broker import build_broker_settings, check_broker_connection
from federation.worker.credentials import compute_secret_digests, generate_secrets
from federation.worker.egress import Egress
from federation.worker.errors import UnreachableError
from federation.worker.tls import read_ca_certificates
from tests.harness.waiting import wait_until

SERVER_CA = trustme.CA()
OTHER_CA = trustme.CA()
CERTIFICATE = SERVER_CA.issue_cert("127.0.0.1")
VERIFICATION_CASES = [
    ("127.0.0.1", SERVER_CA, True),
    ("127.0.0.1", OTHER_CA, False),
    ("127.0.0.1", None, False),
    ("localhost", SERVER_CA, False),
]


def get_ca_pem(ca):
    return ca.cert_pem.bytes().decode() if ca else ""


class StubHubHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


@contextmanager
def run_https_server(context):
    server = HTTPServer(("127.0.0.1", 0), StubHubHandler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server.server_port
    server.shutdown()


@pytest.fixture(scope="module")
def https_port():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CERTIFICATE.configure_cert(context)
    with run_https_server(context) as port:
        yield port


@pytest.fixture(scope="module")
def redis_port(tmp_path_factory):
    pem_path = tmp_path_factory.mktemp("redis") / "server.pem"
    CERTIFICATE.private_key_and_cert_chain_pem.write_to_path(pem_path)
    port = find_free_port()
    options = f"--port 0 --bind 127.0.0.1 --tls-port {port} --tls-auth-clients no"
    options += f" --tls-cert-file {pem_path} --tls-key-file {pem_path} --user site-1 on >word +ping"

    def is_redis_ready():
        with suppress(RedisError):
            return Redis("127.0.0.1", port, ssl=True, ssl_ca_data=get_ca_pem(SERVER_CA)).ping()

    with subprocess.Popen(
        [find_redis_executable(), *options.split()], cwd=pem_path.parent
    ) as server:
        try:
            wait_until(is_redis_ready)
            yield port
        finally:
            server.kill()


@pytest.mark.parametrize(("host", "ca", "is_trusted"), VERIFICATION_CASES)
def test_hub_certificate_must_match_the_host_name_and_ca(https_port, host, ca, is_trusted):
    egress = Egress(f"https://{host}:{https_port}", ca_certificates=get_ca_pem(ca))
    error_message = ""
    try:
        egress.send_credential_digests(compute_secret_digests(generate_secrets()))
    except UnreachableError as error:
        error_message = str(error)
    if is_trusted:
        assert not error_message
    else:
        assert ("Use the host name" if ca is SERVER_CA else "--ca FILE") in error_message


def test_a_ca_without_key_usage_is_reported_as_the_cause(tmp_path):
    def run_openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True)

    request = "req -x509 -newkey rsa:2048 -nodes"
    run_openssl(f"{request} -subj /CN=ca -keyout ca.key -out ca.pem")
    run_openssl(
        f"{request} -subj /CN=hub -keyout hub.pem -out hub.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "hub.pem")
    with run_https_server(context) as port:
        ca_certificates = (tmp_path / "ca.pem").read_text()
        egress = Egress(f"https://127.0.0.1:{port}", ca_certificates=ca_certificates)
        with pytest.raises(UnreachableError, match=r"key usage.*must be reissued"):
            egress.fetch_hub_info()


@pytest.mark.parametrize(("host", "ca", "is_trusted"), VERIFICATION_CASES)
def test_redis_certificate_must_match_the_host_name_and_ca(redis_port, host, ca, is_trusted):
    config = SimpleNamespace(hospital_id=1, broker_password="word", ca_certificates=get_ca_pem(ca))
    error_message = ""
    try:
        check_broker_connection(config, f"rediss://{host}:{redis_port}/0")
    except UnreachableError as error:
        error_message = str(error)
    if is_trusted:
        assert not error_message
    else:
        assert "CERTIFICATE_VERIFY_FAILED" in error_message


def test_remote_redis_requires_tls():
    config = SimpleNamespace(hospital_id=1, broker_password="word", ca_certificates="")
    with pytest.raises(SetupError, match="over TLS"):
        build_broker_settings(config, "redis://hub.invalid:6379/0")


def test_only_certificates_are_read_from_a_ca_file(tmp_path):
    path = tmp_path / "ca.pem"
    path.write_text(SERVER_CA.private_key_pem.bytes().decode())
    with pytest.raises(SetupError, match="no certificate"), path.open() as file:
        read_ca_certificates(file)
    path.write_text(path.read_text() + get_ca_pem(SERVER_CA))
    with path.open() as file:
        assert read_ca_certificates(file) == get_ca_pem(SERVER_CA)
