"""`mammofed hub` and `mammofed worker` processes, configured through REST and HTML forms."""

import re
import time
from contextlib import ExitStack

import httpx2

from federation.common.ports import find_free_port
from tests.harness.processes import BackgroundProcess, run_mammofed
from tests.harness.tcp_relay import TcpRelay
from tests.harness.waiting import wait_until

PASSWORD = "three-tall-pines"
CREATE_SUPERUSER_SCRIPT = f"""
from federation.accounts.models import User
from federation.accounts.services import create_api_token
print(create_api_token(user=User.objects.create_superuser("cora", "", "{PASSWORD}")))
"""


class Consortium(ExitStack):
    """A hub and its hospitals, with their data directories and logs under `directory`.

    `settings` are the hub's environment variables. If `with_relays` is true, workers connect to
    the hub and to Redis through `relays`, which can capture traffic and simulate partitions.
    """

    def __init__(self, directory, *, with_relays=False, **settings):
        super().__init__()
        self.directory = directory
        self.workers = {}
        self.hospital_ids = {}
        self.steward_clients = {}
        hub_port, self.redis_port = find_free_port(), find_free_port()
        self.url = self.url_for_hospitals = f"http://127.0.0.1:{hub_port}"
        self.settings = settings | {
            "MAMMOFED_HOME": directory / "hub",
            "MAMMOFED_PORT": hub_port,
            "MAMMOFED_REDIS_PORT": self.redis_port,
        }
        if with_relays:
            hub_relay = self.enter_context(TcpRelay(hub_port))
            redis_relay = self.enter_context(TcpRelay(self.redis_port))
            self.relays = [hub_relay, redis_relay]
            self.url_for_hospitals = f"http://127.0.0.1:{hub_relay.port}"
            self.settings["MAMMOFED_PUBLIC_REDIS_URL"] = f"redis://127.0.0.1:{redis_relay.port}/0"

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.start_hub()
            self.token = run_mammofed(
                "manage", "shell", "-v0", "-c", CREATE_SUPERUSER_SCRIPT, **self.settings
            ).strip()
            self.api = httpx2.Client(
                base_url=f"{self.url}/api/v1/",
                headers={"Authorization": f"Bearer {self.token}"},
                trust_env=False,
                timeout=60,
            )
            on_failure.pop_all()
        return self

    def start_hub(self, *, wait=True):
        log_file = self.directory / "hub.log"
        self.hub = self.enter_context(BackgroundProcess(log_file, "hub", **self.settings))
        if wait:
            self.hub.wait_for_output("mammofed is at")

    def start_worker(self, name, *, thread_count=1):
        arguments = ["worker", "--threads", thread_count, "--home", self.directory / name]
        log_file = self.directory / f"{name}.log"
        self.workers[name] = self.enter_context(BackgroundProcess(log_file, *arguments))
        return self.workers[name]

    def run_site_command(self, name, *arguments):
        """Run `mammofed` with the data directory of hospital `name`, and return its stdout."""
        return run_mammofed(*arguments, MAMMOFED_SITE_HOME=self.directory / name)

    def add_hospital(self, name, image_directory, *options):
        """Register and enrol hospital `name`, passing `options` to `mammofed enrol`."""
        registration = self.post_json("hospitals/", name=name)
        self.hospital_ids[name] = registration["hospital"]["id"]
        self.enrol_hospital(name, registration["token"], image_directory, *options)

    def enrol_hospital(self, name, token, image_directory, *options):
        """Enrol hospital `name` with `token`, and create its steward's account."""
        output = self.run_site_command(
            name,
            *("enrol", self.url_for_hospitals, token),
            *("--images", image_directory),
            *("--labels", image_directory / "labels.csv"),
            *("--previews", "full"),
            *options,
        )
        invitation_path = re.search(r"/invitations/\S+", output)[0]
        client = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)
        self.steward_clients[name] = client
        client.get(invitation_path)
        account = {"username": f"{name}-steward", "password1": PASSWORD, "password2": PASSWORD}
        assert submit_form(client, invitation_path, **account).is_redirect

    def create_study_and_dataset(self, test_only=()):
        """Create and accept a study of all hospitals, and freeze a dataset.

        `test_only` names the hospitals that do not train. Every worker must be running.
        """
        hospitals = [
            {"hospital": hospital_id, "test_only": name in test_only}
            for name, hospital_id in self.hospital_ids.items()
        ]
        self.study_id = self.post_json("studies/", name="Pilot", hospitals=hospitals)["id"]
        for name, hospital_id in self.hospital_ids.items():
            accept_path = f"/hospitals/{hospital_id}/studies/{self.study_id}/accept/"
            submit_form(self.steward_clients[name], accept_path)

        def try_freeze_dataset():
            time.sleep(0.3)
            return self.api.post(f"studies/{self.study_id}/datasets/", json={}).json().get("id")

        self.dataset_id = wait_until(try_freeze_dataset, 600)

    def launch_run(self, **settings):
        """Wait until the dataset is ready, launch a run with `settings`, and return its id."""
        dataset_path = f"datasets/{self.dataset_id}/"
        wait_until(lambda: not self.get_json(f"{dataset_path}readiness/")["problems"], 60)
        return self.post_json(f"{dataset_path}runs/", **settings)["id"]

    def wait_for_run(
        self, run_id, condition=lambda run: run["ended_at"], timeout=300, poll_interval=0.15
    ):
        """Return the JSON of `run_id` once it satisfies `condition`; fail if the run ends first."""

        def poll_run():
            time.sleep(poll_interval)
            run = self.get_json(f"runs/{run_id}/")
            if condition(run):
                return run
            assert not run["ended_at"], f"Run {run_id} ended before {condition} was true: {run}"
            return None

        return wait_until(poll_run, timeout)

    def download_model(self, run_id):
        """Wait until `run_id` completes, and return the bytes of its model file."""
        run = self.wait_for_run(run_id)
        assert run["state"] == "completed", run["error"]
        return self._get_with_retries(f"runs/{run_id}/model/").content

    def get_json(self, path):
        return self._get_with_retries(path).json()

    def post_json(self, path, **body):
        response = self.api.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def _get_with_retries(self, path):
        """GET `path`, retrying after HTTP errors because the hub may be restarting."""

        def try_request():
            try:
                return self.api.get(path).raise_for_status()
            except httpx2.HTTPError:
                time.sleep(0.1)
                return None

        return wait_until(try_request, 90)


def submit_form(client, path, **fields):
    """POST `fields` to `path`, with the CSRF token from the cookies of `client`."""
    return client.post(path, data=fields | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})
