"""The demo's study workflow, implemented with the public REST API only."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx2
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from federation.common.errors import SetupError
from federation.common.files import write_atomically

POLL_INTERVAL_SECONDS = 0.3
RETRY_TIMEOUT_SECONDS = 120

JsonObject = dict[str, Any]


class DemoRestClient:
    """A REST client whose requests are idempotent, and are retried while the hub restarts.

    `check_processes` is called while indexing is polled, and raises if a process failed to start.
    """

    def __init__(self, url: str, token: str, *, check_processes: Callable[[], None]) -> None:
        self._http = httpx2.Client(
            base_url=f"{url}/api/v1/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=60,
            trust_env=False,
        )
        self._check_processes = check_processes
        self._console = Console(stderr=True, markup=False, highlight=False)

    def get_or_create_study(self, name: str, test_only_by_hospital: dict[int, bool]) -> int:
        """Get or create the study matching `name` and `test_only_by_hospital`; return its id."""

        # The lookup is retried together with the POST, so that a retry creates no duplicate.
        def request_study() -> httpx2.Response:
            studies = self._http.get("studies/").raise_for_status().json()["results"]
            for study in studies:
                participants = {item["hospital"]: item["test_only"] for item in study["hospitals"]}
                if study["name"] == name and participants == test_only_by_hospital:
                    return self._http.get(f"studies/{study['id']}/")
            hospitals = [
                {"hospital": hospital_id, "test_only": test_only}
                for hospital_id, test_only in test_only_by_hospital.items()
            ]
            return self._http.post("studies/", json={"name": name, "hospitals": hospitals})

        return int(self._retry_request(request_study).json()["id"])

    def index_hospitals(self, name_by_hospital: dict[int, str], *, quiet: bool = False) -> None:
        """Start an index job for each hospital id in `name_by_hospital`, and wait for all jobs."""
        console = Console(quiet=True) if quiet else self._console
        for hospital_id in name_by_hospital:
            self._request_json("POST", f"hospitals/{hospital_id}/inventory/")
        with Progress(console=console, transient=True) as progress_bars:
            pending_tasks = {
                hospital_id: progress_bars.add_task(escape(name), total=None)
                for hospital_id, name in name_by_hospital.items()
            }
            while pending_tasks:
                self._check_processes()
                time.sleep(POLL_INTERVAL_SECONDS)
                for hospital_id, task_id in list(pending_tasks.items()):
                    inventory = self._request_json("GET", f"hospitals/{hospital_id}/inventory/")
                    index_job = inventory["index"]
                    progress_bars.update(
                        task_id, completed=index_job["done"], total=index_job["total"] or None
                    )
                    if index_job["state"] == "failed":
                        raise SetupError(index_job["explanation"])
                    if index_job["state"] == "done":
                        image_count = inventory["counts"]["images"]
                        console.print(f"{name_by_hospital[hospital_id]}: {image_count} images")
                        del pending_tasks[hospital_id]

    def start_run(self, study_id: int, *, seed: int, run_settings: JsonObject) -> int:
        """Freeze a dataset of study `study_id`, launch a run on it, and return the run's id."""
        dataset = self._request_json("POST", f"studies/{study_id}/datasets/", json={"seed": seed})
        if run_settings.get("mode") == "local":
            run_settings = run_settings | {"hospital": _select_largest_hospital(dataset)}
        run = self._request_json(
            "POST",
            f"datasets/{dataset['id']}/runs/",
            json={"seed": seed, **run_settings},
            headers={"Idempotency-Key": uuid.uuid4().hex},
        )
        return int(run["id"])

    def wait_for_run(self, run_id: int) -> JsonObject:
        """Poll run `run_id` until it ends, print its progress, and return the run's JSON."""
        last_printed_round = 0
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            run = self._request_json("GET", f"runs/{run_id}/")
            if run["rounds_completed"] > last_printed_round:
                last_printed_round = run["rounds_completed"]
                self._console.print(f"Round {last_printed_round} of {run['rounds']}")
            if run["ended_at"]:
                return run

    def download_file(self, url: str, output_path: Path) -> None:
        write_atomically(output_path, self._retry_request(lambda: self._http.get(url)).content)

    def _request_json(self, method: str, path: str, **options: Any) -> JsonObject:
        response = self._retry_request(lambda: self._http.request(method, path, **options))
        body: JsonObject = response.json()
        return body

    def _retry_request(self, send_request: Callable[[], httpx2.Response]) -> httpx2.Response:
        """Call `send_request` until it succeeds, for up to `RETRY_TIMEOUT_SECONDS`.

        Raises `SetupError` on timeout, or immediately on a 4xx response.
        """
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        while True:
            try:
                response = send_request()
                if response.is_client_error:
                    raise SetupError(response.json().get("detail", response.text))
                return response.raise_for_status()
            except httpx2.HTTPError as error:
                if time.monotonic() > deadline:
                    raise SetupError(
                        f"Requests to the hub still fail after {RETRY_TIMEOUT_SECONDS} s: {error}"
                    ) from None
            time.sleep(POLL_INTERVAL_SECONDS)


def _select_largest_hospital(dataset: JsonObject) -> int:
    """Return the id of the hospital with the most training images in `dataset`."""
    partitions = [partition for partition in dataset["parts"] if not partition["test_only"]]
    largest = max(partitions, key=lambda partition: partition["counts"]["train"]["images"])
    return int(largest["hospital"])
