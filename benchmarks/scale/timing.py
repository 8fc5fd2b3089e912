"""Time each action once and each page repeatedly, through the hub's web process."""

import json
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median, quantiles
from typing import Any

import httpx2
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from websockets.sync.client import connect

from benchmarks.scale.synthetic_hospitals import complete_queued_jobs, create_synthetic_study
from federation.accounts.models import User
from federation.jobs.models import Job, JobState
from studies.catalog.models import Image
from studies.core.models import Study
from studies.runs.models import Run
from tests.harness.consortium import Consortium

ROUND_COUNT = 30
# The placeholders are the keys of `StudyBenchmark.ids`: s study, h hospital, i image, d dataset,
# e earlier dataset, r completed run, live active run, m model; deep and half are page numbers.
PATH_TEMPLATES = """
/ /hospitals/ /hospitals/{h}/ /hospitals/{h}/departures/ /hospitals/{h}/review/ /audit/
/hospitals/{h}/decisions/ /studies/new/ /studies/{s}/ /studies/{s}/hospitals/ /studies/{s}/curate/
/studies/{s}/images/ /studies/{s}/images/?page={deep} /studies/{s}/images/?status=flagged&birads=5
/studies/{s}/images/?reason=tag_conflict&view=CC&birads=5 /studies/{s}/images/?split=test
/studies/{s}/images/{i}/ /images/{i}/case/ /studies/{s}/review/ /studies/{s}/harmonise/
/studies/{s}/freeze/ /datasets/{d}/ /datasets/{d}/since/{e}/ /datasets/{d}/launch/
/studies/{s}/runs/ /runs/{r}/ /runs/{live}/ /studies/{s}/compare/?run={r} /studies/{s}/models/
/models/{m}/ /api/v1/hospitals/ /api/v1/studies/ /api/v1/audit/ /api/v1/studies/{s}/curation/
/api/v1/studies/{s}/images/?page={half} /api/v1/studies/{s}/decisions/ /api/v1/studies/{s}/datasets/
/api/v1/studies/{s}/harmonisation/ /api/v1/studies/{s}/runs/ /api/v1/runs/{r}/
/api/v1/runs/{r}/curves/ /api/v1/runs/{r}/results/
""".split()  # noqa: SIM905


class StudyBenchmark:
    def __init__(self, consortium: Consortium, study: Study, *, is_quiet: bool = False) -> None:
        self.consortium, self.study, self.is_quiet = consortium, study, is_quiet
        hospital_id = study.participations.first().hospital_id
        image_count = Image.objects.filter(hospital__participations__study=study).count()
        self.ids: dict[str, Any] = {
            "s": study.pk,
            "deep": image_count // 60,
            "half": image_count // 200,
        }
        self.ids |= {"h": hospital_id, "i": Image.objects.filter(hospital=hospital_id).first().pk}

    @contextmanager
    def time_action(self, title: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        if not self.is_quiet:
            print(f"| {title} | {time.perf_counter() - start_time:.2f} |", flush=True)

    def run_actions(self) -> None:
        consortium, study_path, ids = self.consortium, f"studies/{self.study.pk}/", self.ids
        with self.time_action("The first count after every hospital has indexed"):
            consortium.get_json(f"{study_path}curation/")
        with self.time_action("A freeze"):
            ids["e"] = consortium.post_json(f"{study_path}datasets/")["id"]
        for change in ({"min_pixels": 3000}, {"suspected_implant": "exclude"}):
            with self.time_action(f"A change of the rule `{min(change)}`, until its effect shows"):
                consortium.api.patch(f"{study_path}rules/", json=change)
                consortium.get_json(f"{study_path}curation/")
        with self.time_action("Harmonise, straight after that"):
            consortium.get_json(f"{study_path}harmonisation/")
        with self.time_action("A coordinator's decision, until its effect shows"):
            consortium.post_json(
                f"{study_path}decisions/", images=[ids["i"]], action="exclude", ground="other"
            )
            consortium.get_json(f"{study_path}curation/")
        with self.time_action("A second freeze"):
            ids["d"] = consortium.post_json(f"{study_path}datasets/")["id"]
        with self.time_action("A launch"):
            ids["r"] = consortium.post_json(f"datasets/{ids['d']}/runs/", rounds=ROUND_COUNT)["id"]
        with self.time_action(f"{ROUND_COUNT} rounds, answered one job at a time"):
            self.complete_jobs_until(ids["r"], condition=lambda run: not run.is_active)
        ids["m"] = consortium.post_json(f"runs/{ids['r']}/register/", name="Model")["id"]
        ids["live"] = consortium.post_json(f"datasets/{ids['d']}/runs/", rounds=1000)["id"]
        self.complete_jobs_until(ids["live"], condition=lambda run: run.round_number > 5)

    def complete_jobs_until(self, run_id: int, condition: Any) -> None:
        while not condition(Run.objects.get(pk=run_id)):
            complete_queued_jobs(run_id)
            time.sleep(0.02)


def run_benchmark(
    consortium: Consortium, *, hospital_count: int, image_count: int, request_count: int
) -> None:
    logging.getLogger("federation").setLevel(logging.WARNING)
    user = User.objects.get()
    large_benchmark = StudyBenchmark(
        consortium,
        create_synthetic_study(
            "large", hospital_count=hospital_count, image_count=image_count, actor=user
        ),
    )
    print("| Action | Seconds |\n|---|---|")
    large_benchmark.run_actions()
    small_benchmark = StudyBenchmark(
        consortium,
        create_synthetic_study("small", hospital_count=3, image_count=340, actor=user),
        is_quiet=True,
    )
    small_benchmark.run_actions()
    small_benchmark.ids["h"] = large_benchmark.ids["h"]
    client = Client(SERVER_NAME="localhost")
    client.force_login(user)
    session_id = client.cookies["sessionid"].value
    browser = httpx2.Client(base_url=consortium.url, cookies={"sessionid": session_id}, timeout=120)
    consortium.get_json(f"studies/{large_benchmark.study.pk}/harmonisation/")

    def count_queries(path: str) -> int:
        client.get(path)
        with CaptureQueriesContext(connection) as captured:
            client.get(path)
        return len(captured)

    print(
        "\n| Page, in ms | First | Median | 95% | Queries | In a small study |\n" + "|---" * 6 + "|"
    )
    for path_template in PATH_TEMPLATES:
        path = path_template.format(**large_benchmark.ids)
        durations = [
            browser.get(path).raise_for_status().elapsed.total_seconds() * 1000
            for _ in range(request_count + 1)
        ]
        p95 = quantiles(durations[1:], n=20, method="inclusive")[-1]
        query_counts = (
            f"{count_queries(path)} | {count_queries(path_template.format(**small_benchmark.ids))}"
        )
        timings = f"{durations[0]:.0f} | {median(durations[1:]):.0f} | {p95:.0f}"
        print(f"| `{path_template}` | {timings} | {query_counts} |", flush=True)
    delays = measure_websocket_delays(consortium, large_benchmark.ids["live"], session_id)
    print(
        f"\n50 run pages see an event after {median(delays):.0f} ms, and at most {max(delays):.0f}."
    )


def measure_websocket_delays(consortium: Consortium, run_id: int, session_id: str) -> list[float]:
    """Return the latency in ms from a job result of `run_id` to each websocket's update."""
    websocket_url = f"{consortium.url.replace('http', 'ws')}/live/runs/{run_id}/"
    headers = {"Cookie": f"sessionid={session_id}"}
    delays = []
    with ExitStack() as stack, ThreadPoolExecutor(50) as pool:
        options = {"origin": consortium.url, "additional_headers": headers, "max_size": None}
        sockets = [
            stack.enter_context(connect(websocket_url, proxy=None, **options)) for _ in range(50)
        ]
        for _ in range(min(20, Job.objects.filter(run=run_id, state=JobState.QUEUED).count() - 1)):
            time.sleep(0.7)
            done_count = Job.objects.filter(
                run=run_id,
                round_task__round__number=Run.objects.get(pk=run_id).round_number,
                state="done",
            ).count()

            def wait_for_update(socket: Any, done_count: int = done_count) -> float:
                while json.loads(socket.recv(30))["html"].count("Done") <= done_count:
                    pass
                return time.perf_counter()

            futures = [pool.submit(wait_for_update, socket) for socket in sockets]
            time.sleep(0.3)
            start_time = time.perf_counter()
            complete_queued_jobs(run_id, max_count=1)
            delays += [(future.result() - start_time) * 1000 for future in futures]
    return delays
