"""Hospitals and studies for tests, created through the product's services and worker code."""

import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass

from click.testing import CliRunner
from django.conf import settings
from django.db import connection
from rest_framework.test import APIClient

from federation.cli import main
from federation.formats.worker_settings import WorkerConfig, WorkerSettings
from federation.hospitals.models import Hospital
from federation.hospitals.services import register_hospital
from federation.jobs.models import OPEN_STATES
from federation.worker.attempt import Attempt
from federation.worker.config import load_config
from federation.worker.context import SiteContext
from federation.worker.enrolment import enrol_worker
from federation.worker.executor import attempt_job
from federation.worker.heartbeat import HeartbeatSender
from studies.core.services import accept_study, create_study
from studies.datasets.services import freeze_dataset
from studies.runs.models import ACTIVE_STATES, Run
from studies.runs.orchestration.scheduler import advance_run
from studies.runs.services import launch_run
from tests.harness.waiting import wait_until


def create_api_client(user):
    client = APIClient(SERVER_NAME="localhost")
    client.force_authenticate(user)
    return client


@dataclass
class Worker:
    """A hospital's worker without Celery: jobs run only when the test calls `run_open_jobs`."""

    config: WorkerConfig
    site: SiteContext

    @property
    def hospital(self):
        return Hospital.objects.get(pk=self.config.hospital_id)

    @property
    def image_directory(self):
        return self.site.settings.images

    def send_heartbeat(self, *, starting=False):
        return HeartbeatSender(self.site).send_heartbeat(starting=starting)

    def list_open_jobs(self):
        return list(self.hospital.jobs.filter(state__in=OPEN_STATES).order_by("created_at"))

    def create_attempt(self):
        """Return a new, unclaimed attempt at the oldest open job."""
        return Attempt(self.site, self.list_open_jobs()[0].pk)

    def run_open_jobs(self):
        for job in self.list_open_jobs():
            attempt_job(self.site, job.pk)
        self.send_heartbeat()

    def index_images(self):
        """Simulate a worker start, run the resulting index job, and return the inventory counts."""
        self.send_heartbeat(starting=True)
        self.run_open_jobs()
        return self.hospital.inventory.counts


class Federation:
    """A factory of hospitals, studies and runs, as `users.coordinator` and under `directory`."""

    def __init__(self, users, phantom_directory, directory):
        self.users = users
        self.phantom_directory = phantom_directory
        self.directory = directory
        self.workers = []

    def add_hospital(self, name="east", **settings):
        """Enrol hospital `name` with a copy of its phantoms, and return its `Worker`.

        `settings` override the worker's settings. The worker has not sent a heartbeat yet.
        """
        image_directory = self.directory / name / "data"
        shutil.copytree(self.phantom_directory / name, image_directory)
        token = register_hospital(name=name, actor=self.users.coordinator).token
        defaults = {
            "labels": image_directory / "labels.csv",
            "previews": "cleaned",
            "min_patients": 2,
            "suppress_single_patient_classes": False,  # Most classes here have one patient.
        }
        worker_settings = WorkerSettings(images=image_directory, **defaults | settings)
        worker = self.enrol_worker(name, token, worker_settings)
        shutil.copy(
            self.phantom_directory / f"{name}-home" / "store.sqlite3", worker.site.data_directory
        )
        self.workers.append(worker)
        return worker

    def add_repository(self, *exporting_workers):
        """Enrol a repository with a bundle from each of `exporting_workers`; return its worker."""
        bundle_directory = self.directory / "bundles"
        bundle_directory.mkdir()
        token = register_hospital(name="repository", actor=self.users.coordinator).token
        worker_settings = WorkerSettings(
            images=bundle_directory, previews="off", min_patients=2, is_repository=True
        )
        repository = self.enrol_worker("repository", token, worker_settings)
        self.workers.append(repository)
        for worker in exporting_workers:
            self.export_bundle(worker, repository)
        return repository

    def export_bundle(self, worker, repository):
        """Run `mammofed export` from `worker` to `repository`, and reindex `repository`."""
        arguments = [
            "export",
            str(repository.image_directory),
            "--home",
            str(worker.site.data_directory),
        ]
        assert CliRunner().invoke(main, arguments).exit_code == 0
        repository.index_images()

    def enrol_worker(self, name, token, worker_settings):
        data_directory = self.directory / name / "home"
        enrol_worker(
            data_directory=data_directory,
            hub_url=settings.HUB.url,
            token=token,
            settings=worker_settings,
        )
        config = load_config(data_directory)
        site = SiteContext.from_config(data_directory, config)
        return Worker(config, site)

    def create_study(self, *training_workers, test_only=(), accepted=True, **fields):
        """Create a study of the hospitals of `training_workers` and of the `test_only` workers.

        If `accepted`, every hospital accepts the study and runs its open jobs.
        """
        hospitals = {worker.hospital: False for worker in training_workers}
        hospitals |= {worker.hospital: True for worker in test_only}
        study = create_study(
            name="Study", hospitals=hospitals, actor=self.users.coordinator, **fields
        )
        study.members.create(user=self.users.viewer, role="viewer")
        if accepted:
            for participation in study.participations.all():
                accept_study(participation=participation, actor=self.users.steward)
            self.run_open_jobs()
        return study

    def freeze_dataset(self, study, **settings):
        return freeze_dataset(study=study, actor=self.users.coordinator, **settings)[0]

    def launch_run(self, *training_workers, test_only=(), **settings):
        """Create a study, freeze its dataset, and launch a run, of 2 rounds by default."""
        dataset = self.freeze_dataset(self.create_study(*training_workers, test_only=test_only))
        return launch_run(dataset=dataset, actor=self.users.coordinator, **{"rounds": 2} | settings)

    def run_open_jobs(self):
        for worker in self.workers:
            worker.run_open_jobs()

    def advance_run(self, run):
        """Run every open job, advance `run` and all other active runs once, and reload `run`."""
        self.run_open_jobs()
        for active_run in Run.objects.filter(state__in=ACTIVE_STATES):
            advance_run(active_run.pk)
        advance_run(run.pk)
        run.refresh_from_db()

    def complete_run(self, run):
        """Advance `run` through statistics, its training rounds, validation and test."""
        for _ in range(run.rounds + 3):
            self.advance_run(run)
        return run


@contextmanager
def run_next_job_in_background(worker):
    """Run the next job of `worker` on a thread, so that the test can block on its result."""

    def wait_and_run_job():
        wait_until(worker.list_open_jobs)
        worker.run_open_jobs()
        connection.close()

    thread = threading.Thread(target=wait_and_run_job)
    thread.start()
    yield
    thread.join()


def list_study_images(api, study, **filters):
    return api.get(f"/api/v1/studies/{study.pk}/images/", filters).json()["results"]
