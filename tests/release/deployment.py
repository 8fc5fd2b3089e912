"""Run the release's hub and hospitals with the current code, as after an upgrade."""

import json
import re
import shutil
import socket
import time
from contextlib import ExitStack, contextmanager

import httpx2

from tests.harness.postgres import PostgresServer
from tests.harness.processes import BackgroundProcess, run_mammofed
from tests.harness.waiting import wait_until
from tests.release.archives import CAPTURED_DIRECTORY
from tests.release.comparison import assert_preserved
from tests.release.tls_proxy import run_tls_proxy

METRICS_TOKEN = "metrics-token"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def submit_form(browser, path, **fields):
    browser.get(path)
    return browser.post(path, data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})


@contextmanager
def run_deployment(fixture_directory, working_directory, database, source):
    """Yield a started `Deployment`. `source` is "homes" to upgrade, or "backups" to restore."""
    with ExitStack() as stack:
        deployment = Deployment(stack, fixture_directory, working_directory, database, source)
        deployment.start_hub()
        yield deployment


class Deployment:
    def __init__(self, stack, fixture_directory, working_directory, database, source):
        self.stack = stack
        self.fixture_directory = fixture_directory
        self.captured_directory = fixture_directory / database
        self.working_directory = working_directory
        self.database = database
        self.source = source
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        manifest_text = self.read_relocated_text(self.captured_directory / "manifest.json")
        self.manifest = json.loads(re.sub(r"http://127\.0\.0\.1:\d+", self.url, manifest_text))
        self.study_path = f"studies/{self.manifest['study']}/"
        self.api = self.create_client("/api/v1/")
        self.api.headers.update(self.get_authorization_headers("cora"))

    def read_relocated_text(self, path):
        return path.read_text().replace(CAPTURED_DIRECTORY, str(self.fixture_directory))

    def create_client(self, prefix=""):
        client = httpx2.Client(base_url=self.url + prefix, trust_env=False, timeout=60)
        return self.stack.enter_context(client)

    def get_authorization_headers(self, username):
        return {"Authorization": f"Bearer {self.manifest['tokens'][username]}"}

    def restore_data_directory(self, name, **variables):
        data_directory = self.working_directory / name
        if self.source == "homes":
            shutil.copytree(self.captured_directory / "homes" / name, data_directory)
        else:
            backup_file = self.captured_directory / "backups" / f"{name}.zip"
            run_mammofed("restore", backup_file, "--home", data_directory, **variables)
        return data_directory

    def start_hub(self):
        variables = {
            "MAMMOFED_PORT": self.port,
            "MAMMOFED_REDIS_PORT": find_free_port(),
            "MAMMOFED_METRICS_TOKEN": METRICS_TOKEN,
        }
        if self.database == "postgresql":
            server = self.stack.enter_context(PostgresServer(durable=False))
            variables["DATABASE_URL"] = server.create_database("hub")
        variables["MAMMOFED_HOME"] = self.restore_data_directory("hub", **variables)
        hub = BackgroundProcess(self.working_directory / "hub.log", "hub", **variables)
        self.stack.enter_context(hub).wait_for_output(self.url)

    def restore_hospital(self, name):
        """Restore hospital `name`, rewrite its addresses and paths, and return its `site.json`."""
        data_directory = self.restore_data_directory(name)
        (data_directory / "engines.json").write_text(
            self.read_relocated_text(data_directory / "engines.json")
        )
        settings_file = data_directory / "site.json"
        settings = json.loads(self.read_relocated_text(settings_file))
        settings["hub"] = self.url
        # Each class has one test patient, so there would be no matrix to compare.
        settings["choices"]["suppress_single_patient_classes"] = False
        if settings["proxy"]:
            certificate_file = self.fixture_directory / "inputs" / "server.pem"
            settings["proxy"] = self.stack.enter_context(run_tls_proxy(certificate_file, self.port))
            settings["hub"] = f"https://127.0.0.1:{self.port}"
        if settings["pacs"]:
            settings["pacs"]["port"] = find_free_port()
        settings_file.write_text(json.dumps(settings))
        return settings

    def start_worker(self, name):
        log_file = self.working_directory / f"{name}.log"
        data_directory = self.working_directory / name
        self.stack.enter_context(
            BackgroundProcess(log_file, "worker", "--threads", 1, "--home", data_directory)
        )

    def run_at_hospital(self, name, *arguments):
        return run_mammofed(*arguments, MAMMOFED_SITE_HOME=self.working_directory / name)

    def get_json(self, path):
        return self.api.get(path).raise_for_status().json()

    def post_json(self, path, **body):
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def get_hospital_path(self, name):
        return f"hospitals/{self.manifest['hospitals'][name]}/"

    def get_recorded_body(self, path):
        return next(
            record["body"] for record in self.manifest["responses"] if record["path"] == path
        )

    def assert_responses_preserved(self, records, **comparison_options):
        """Replay each request in `records` as its user, and compare the status and the body."""
        assert records
        expected, actual = {}, {}
        for record in records:
            response = self.api.get(
                record["path"], headers=self.get_authorization_headers(record["username"])
            )
            key = f"{record['path']} as {record['username']}"
            expected[key] = {"status": record["status"], "body": record["body"]}
            body = response.text if response.is_server_error else response.json()
            actual[key] = {"status": response.status_code, "body": body}
        assert_preserved(expected, actual, **comparison_options)

    def poll_json(self, path, condition):
        def check_response():
            time.sleep(0.2)
            body = self.get_json(path)
            return body if condition(body) else None

        return wait_until(check_response, 120)

    def wait_for_index(self, name):
        """Wait until the hub has stored the startup index of hospital `name`."""
        path = self.get_hospital_path(name) + "inventory/"
        recorded_time = self.get_recorded_body(path)["indexed_at"]

        def is_index_done(inventory):
            state = (inventory["index"] or {}).get("state")
            assert state != "failed", inventory
            return state == "done" and inventory["indexed_at"] != recorded_time

        return self.poll_json(path, is_index_done)

    def wait_for_run(self, run_id):
        run = self.poll_json(f"runs/{run_id}/", lambda run: run["ended_at"])
        assert run["state"] == "completed", run["error"]
        return run
