"""Test the production topology of docs/deployment.md on one machine. Run as root.

Requires nginx, PostgreSQL, tinyproxy, iproute2 and nftables. All traffic stays within four network
namespaces:

    direct ── hub (nginx, Redis, PostgreSQL, mammofed) ── proxy ── walled
"""

import os
import re
import secrets
import shlex
import shutil
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
import httpx2
import psycopg
import trustme
from websockets.sync.client import connect

from federation.hub.redis_server import find_redis_executable
from preprocessing.phantoms import write_hospital
from tests.harness.consortium import CREATE_SUPERUSER_SCRIPT, PASSWORD, submit_form
from tests.harness.docs import REPOSITORY_ROOT, read_code_block
from tests.harness.postgres import PostgresServer
from tests.harness.processes import MAMMOFED_COMMAND, build_environment, run_mammofed
from tests.harness.waiting import wait_until

URL = "https://hub.example"
VETH_LINKS = [
    ("hub", "direct", "10.77.1"),
    ("hub", "proxy", "10.77.2"),
    ("proxy", "walled", "10.77.3"),
]
HOSTS = {
    "hub": "127.0.0.1 hub.example",
    "direct": "10.77.1.1 hub.example",
    "proxy": "10.77.2.1 hub.example",
    "walled": "10.77.3.1 proxy.example",
}
ENROL_OPTIONS = {"direct": [], "walled": ["--proxy", "http://proxy.example:3128"]}
DROP_INBOUND_RULESET = (
    "table inet wall { chain input { type filter hook input priority 0; policy drop; "
    "iif lo accept; ct state established,related accept; }; }"
)


def build_namespace_command(name: str, *command: object) -> list[str]:
    return ["ip", "netns", "exec", f"mammofed-{name}", *map(str, command)]


def run_command(command: str | list[str], **options: object) -> str:
    arguments = shlex.split(command) if isinstance(command, str) else command
    return subprocess.check_output(arguments, text=True, **options)


def build_network(stack: ExitStack) -> None:
    for name, hosts in HOSTS.items():
        run_command(f"ip netns add mammofed-{name}")
        stack.callback(run_command, f"ip netns delete mammofed-{name}")
        namespace_directory = Path(f"/etc/netns/mammofed-{name}")
        namespace_directory.mkdir(parents=True)
        stack.callback(shutil.rmtree, namespace_directory)
        (namespace_directory / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}\n")
        run_command(f"ip -n mammofed-{name} link set lo up")
    for left, right, subnet in VETH_LINKS:
        run_command(
            f"ip -n mammofed-{left} link add to-{right} "
            f"type veth peer to-{left} netns mammofed-{right}"
        )
        for namespace, peer, host_number in ((left, right, 1), (right, left, 2)):
            run_command(
                f"ip -n mammofed-{namespace} address add {subnet}.{host_number}/24 dev to-{peer}"
            )
            run_command(f"ip -n mammofed-{namespace} link set to-{peer} up")
    for name in ENROL_OPTIONS:
        run_command(build_namespace_command(name, "nft", DROP_INBOUND_RULESET))


class Deployment(ExitStack):
    """The hub, proxy and hospital processes, controlled from the hub's network namespace.

    `config_directory` replaces /etc/mammofed.
    """

    def __init__(self) -> None:
        super().__init__()
        self.config_directory = Path(tempfile.mkdtemp(prefix="mammofed-production-"))
        placeholders = ("DATABASE_PASSWORD", "REDIS_PASSWORD", "METRICS_TOKEN")
        self.secrets = {name: secrets.token_hex(16) for name in placeholders}

    def substitute_placeholders(self, text: str) -> str:
        """Replace the secrets' placeholders and /etc/mammofed in `text`."""
        text = re.sub(
            rf"\b({'|'.join(self.secrets)})\b", lambda match: self.secrets[match[1]], text
        )
        return text.replace("/etc/mammofed", str(self.config_directory))

    def write_config(self, name: str, text: str) -> Path:
        path = self.config_directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.substitute_placeholders(text))
        return path

    def start_process(self, name: str, command: list[object], **variables: object) -> None:
        log = self.enter_context((self.config_directory / f"{name}.log").open("w"))
        arguments, env = list(map(str, command)), build_environment(**variables)
        process = subprocess.Popen(
            arguments, stdout=log, stderr=log, env=env, cwd=self.config_directory
        )
        self.callback(process.wait)
        self.callback(process.terminate)

    def set_up_hub(self) -> dict[str, str]:
        certificate_authority = trustme.CA()
        certificate = certificate_authority.issue_cert("hub.example")
        self.ca_file = self.write_config(
            "tls/ca.crt", certificate_authority.cert_pem.bytes().decode()
        )
        self.write_config("tls/hub.crt", certificate.cert_chain_pems[0].bytes().decode())
        self.write_config("tls/hub.key", certificate.private_key_pem.bytes().decode())
        site_config = self.write_config(
            "site.conf", (REPOSITORY_ROOT / "deploy/nginx.conf").read_text()
        )
        nginx_config = (
            f"daemon off; pid {self.config_directory}/pid; "
            f"events {{}} http {{ include {site_config}; }}"
        )
        self.start_process("nginx", ["nginx", "-c", self.write_config("nginx.conf", nginx_config)])
        postgres = self.enter_context(PostgresServer(port=5432))
        with psycopg.connect(postgres.build_database_url("postgres"), autocommit=True) as server:
            for statement in self.substitute_placeholders(
                read_code_block("deployment.md", "sql")
            ).splitlines():
                server.execute(statement)
        self.write_config("redis-password.conf", "requirepass REDIS_PASSWORD\n")
        redis_config = self.write_config(
            "redis.conf", (REPOSITORY_ROOT / "deploy/redis.conf").read_text()
        )
        self.start_process("redis", [find_redis_executable(), redis_config])
        lines = self.substitute_placeholders(read_code_block("deployment.md", "ini")).splitlines()
        settings = dict(line.split("=", 1) for line in lines) | {
            "MAMMOFED_HOME": f"{self.config_directory}/hub"
        }
        self.start_process("hub", [*MAMMOFED_COMMAND, "hub"], **settings)
        wait_until(lambda: "mammofed is at" in (self.config_directory / "hub.log").read_text(), 120)
        click.echo(run_mammofed("manage", "check", "--deploy", **settings))
        proxy_config = "Port 3128\nListen 10.77.3.1\nConnectPort 443\nLogLevel Warning\n"
        self.start_process(
            "proxy",
            build_namespace_command(
                "proxy", "tinyproxy", "-d", "-c", self.write_config("proxy.conf", proxy_config)
            ),
        )
        return settings

    def create_http_client(self) -> httpx2.Client:
        self.ssl_context = ssl.create_default_context(cafile=self.ca_file)
        return httpx2.Client(
            base_url=URL, verify=self.ssl_context, headers={"Origin": URL}, timeout=60
        )

    def set_up_hospital(self, name: str, profile: str, command: str) -> httpx2.Client:
        """Enrol and start hospital `name`; return an HTTP client signed in as its steward."""
        image_directory = self.config_directory / f"{name}-images"
        write_hospital(image_directory, profile, seed=1, patient_count=26)
        placeholders = {
            "DIR": image_directory,
            "FILE": image_directory / "labels.csv",
            "POLICY": "cleaned",
        }
        arguments = [placeholders.get(argument, argument) for argument in shlex.split(command)[1:]]
        variables = {"MAMMOFED_SITE_HOME": self.config_directory / name}
        enrol_command = build_namespace_command(
            name, *MAMMOFED_COMMAND, *arguments, "--ca", self.ca_file, *ENROL_OPTIONS[name]
        )
        invitation_path = re.search(
            r"/invitations/\S+", run_command(enrol_command, env=build_environment(**variables))
        )[0]
        click.echo(
            f"{name}:\n"
            + run_command(
                build_namespace_command(name, *MAMMOFED_COMMAND, "doctor"),
                env=build_environment(**variables),
            )
        )
        self.start_process(
            name,
            build_namespace_command(name, *MAMMOFED_COMMAND, "worker", "--threads", 1),
            **variables,
        )
        steward = self.create_http_client()
        steward.get(invitation_path)
        submit_form(steward, invitation_path, username=name, password1=PASSWORD, password2=PASSWORD)
        return steward


def run_study() -> None:
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[variable]
    with Deployment() as deployment:
        click.echo(f"Homes and logs are in {deployment.config_directory}.")
        settings = deployment.set_up_hub()
        token = run_mammofed(
            "manage", "shell", "-v0", "-c", CREATE_SUPERUSER_SCRIPT, **settings
        ).strip()
        script = subprocess.Popen(
            [sys.executable, "-u", "-c", read_code_block("api.md", "python"), *ENROL_OPTIONS],
            env=build_environment(HUB=URL, TOKEN=token, SSL_CERT_FILE=deployment.ca_file),
            cwd=deployment.config_directory,
            stdout=subprocess.PIPE,
            text=True,
        )
        deployment.callback(script.kill)
        for hospital_id, (name, profile) in enumerate(
            zip(ENROL_OPTIONS, ("east", "north"), strict=True), 1
        ):
            command = script.stdout.readline().partition(": ")[2]
            steward = deployment.set_up_hospital(name, f"phantom-{profile}", command)
            submit_form(steward, f"/hospitals/{hospital_id}/studies/1/accept/")
        click.echo(script.communicate(timeout=600)[0])
        cookie = {"Cookie": f"sessionid={steward.cookies['sessionid']}"}
        websocket_url = "wss://hub.example/live/hospitals/"
        with connect(
            websocket_url, ssl=deployment.ssl_context, origin=URL, additional_headers=cookie
        ) as socket:
            is_live = "Online" in socket.recv(10)
        bearer = {"Authorization": f"Bearer {deployment.secrets['METRICS_TOKEN']}"}
        logs = {
            name: (deployment.config_directory / f"{name}.log").read_text()
            for name in ENROL_OPTIONS
        }
        checks = {
            "The script has its model": (
                deployment.config_directory / "model.safetensors"
            ).exists(),
            "A websocket passes nginx": is_live,
            "Metrics": 'runs{state="completed"} 1' in steward.get("/metrics", headers=bearer).text,
            "One hospital uses Redis over TLS": "notifications from rediss://" in logs["direct"],
            "The other long-polls": "long-polling" in logs["walled"],
            "Both were woken": all(
                log.count("without a notification") < 5 for log in logs.values()
            ),
            "Neither listens": not any(
                run_command(build_namespace_command(name, "ss", "-Hltn")) for name in ENROL_OPTIONS
            ),
        }
    for check, has_passed in checks.items():
        click.echo(f"{'ok  ' if has_passed else 'FAIL'}  {check}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        run_study()
    with ExitStack() as network:
        build_network(network)
        command = build_namespace_command(
            "hub", sys.executable, "-m", "benchmarks.production", "--inside"
        )
        sys.exit(subprocess.run(command).returncode)
