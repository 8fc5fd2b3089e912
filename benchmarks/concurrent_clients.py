"""Benchmark concurrent freezes, decisions and reads against a real hub on each database.

Exits with status 1 if any request fails or takes longer than `MAX_RESPONSE_SECONDS`.
"""

import itertools
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import django
import httpx2

from tests.harness.consortium import Consortium
from tests.harness.postgres import PostgresServer

DATABASES = ("sqlite", "postgresql")
ROLES = ("freeze", "decide", "review", "read", "read")
HOSPITAL_COUNT = 3
MAX_RESPONSE_SECONDS = 5
REQUEST_TIMEOUT_SECONDS = 60
READ_PATHS = (
    "/api/v1/studies/{}/curation/",
    "/studies/{}/curate/",
    "/studies/{}/images/",
    "/studies/{}/review/",
    "/studies/{}/freeze/",
    "/studies/{}/harmonise/",
)


class Sample(NamedTuple):
    role: str
    status: str
    seconds: float


@dataclass(frozen=True)
class Workload:
    """A study, and a user who is its coordinator and the clinician of `image_ids`."""

    url: str
    token: str
    session_id: str
    study_id: int
    image_ids: list[int]

    def build_request(self, role: str, rng: random.Random) -> tuple[str, str, Any]:
        """Return the method, path and JSON body of a random request for `role`."""
        study_path, image_id = f"/api/v1/studies/{self.study_id}/", rng.choice(self.image_ids)
        match role:
            case "freeze":
                return "POST", f"{study_path}datasets/", {}
            case "decide":
                body = {"images": [image_id], "action": "exclude", "ground": "other"}
                return "POST", f"{study_path}decisions/", body
            case "review":
                return "POST", f"/api/v1/images/{image_id}/review/", {"ground": "other"}
        return "GET", rng.choice(READ_PATHS).format(self.study_id), None


def create_workload(consortium: Consortium, image_count: int) -> Workload:
    os.environ |= {name: str(value) for name, value in consortium.settings.items()}
    os.environ["DJANGO_SETTINGS_MODULE"] = "federation.hub.settings"
    django.setup()
    from django.test import Client

    from benchmarks.scale.synthetic_hospitals import create_synthetic_study
    from federation.accounts.models import User
    from studies.catalog.models import Image

    user, client = User.objects.get(), Client()
    study = create_synthetic_study(
        "study", hospital_count=HOSPITAL_COUNT, image_count=image_count, actor=user
    )
    client.force_login(user)
    images = Image.objects.filter(hospital=user.clinician_hospital_id)
    return Workload(
        url=consortium.url,
        token=consortium.token,
        session_id=client.cookies["sessionid"].value,
        study_id=study.pk,
        image_ids=list(images.values_list("pk", flat=True)),
    )


def send_requests(
    workload: Workload, index: int, request_count: int, deadline: float
) -> Iterator[Sample]:
    """Send up to `request_count` requests as client `index`, with no pause, until `deadline`."""
    role, rng = ROLES[index % len(ROLES)], random.Random(index)  # noqa: S311
    with httpx2.Client(
        base_url=workload.url,
        headers={"Authorization": f"Bearer {workload.token}"},
        cookies={"sessionid": workload.session_id},
        timeout=REQUEST_TIMEOUT_SECONDS,
        trust_env=False,
    ) as client:
        for _ in range(request_count):
            if (start_time := time.monotonic()) > deadline:
                return
            method, path, body = workload.build_request(role, rng)
            try:
                status = str(client.request(method, path, json=body).status_code)
            except httpx2.TransportError as error:
                status = type(error).__name__
            yield Sample(role, status, time.monotonic() - start_time)


def measure_database(
    database: str, client_count: int, request_count: int, image_count: int, max_seconds: int
) -> list[Sample]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = {}
        if database == "postgresql":
            settings["DATABASE_URL"] = stack.enter_context(PostgresServer()).create_database("hub")
        consortium = stack.enter_context(Consortium(directory, **settings))
        workload = create_workload(consortium, image_count)
        deadline = time.monotonic() + max_seconds
        clients = [
            send_requests(workload, index, request_count, deadline) for index in range(client_count)
        ]
        with ThreadPoolExecutor(client_count) as executor:
            return list(itertools.chain.from_iterable(executor.map(list, clients)))


def print_samples(database: str, samples: list[Sample]) -> None:
    for role in dict.fromkeys(sample.role for sample in samples):
        durations = [sample.seconds for sample in samples if sample.role == role]
        status_counts = Counter(sample.status for sample in samples if sample.role == role)
        statuses = ", ".join(
            f"{status}: {count}" for status, count in sorted(status_counts.items())
        )
        timings = f"{median(durations):.2f} | {max(durations):.2f}"
        print(f"| {database} | {role} | {statuses} | {timings} | {os.getloadavg()[0]:.1f} |")


@click.command()
@click.option(
    "--database", "databases", type=click.Choice(DATABASES), multiple=True, default=DATABASES
)
@click.option("--clients", "client_count", type=click.IntRange(1, 200), default=40)
@click.option("--requests", "request_count", default=20, help="From each client, at most.")
@click.option("--images", "image_count", default=1000, help="At each of three hospitals.")
@click.option("--seconds", "max_seconds", default=30, help="For each database, at most.")
def main(databases: tuple[str, ...], **options: int) -> None:
    print(f"{options['client_count']} clients, {os.process_cpu_count()} cores.\n")
    print("| Database | Clients | Statuses | Median, s | Slowest, s | Load |\n" + "|---" * 6 + "|")
    samples = []
    for database in databases:
        # Django's settings can be loaded only once in a process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            database_samples = executor.submit(measure_database, database, **options).result()
        print_samples(database, database_samples)
        samples += database_samples
    failure_count = sum(not sample.status.startswith("2") for sample in samples)
    slowest_seconds = max(sample.seconds for sample in samples)
    print(f"\n{failure_count} requests failed. The slowest response took {slowest_seconds:.2f} s.")
    if failure_count or slowest_seconds > MAX_RESPONSE_SECONDS:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
