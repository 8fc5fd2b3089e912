"""Start the demo's processes, then serve until Ctrl-C or execute one headless run."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from federation.common.files import create_private_directory, lock_directory
from federation.common.hub_environment import clear_hub_variables
from federation.common.ports import LOOPBACK_HOST, find_free_port
from federation.common.supervisor import ChildProcess, Supervisor, build_python_command
from federation.hub.launch import run_hub
from federation.runtime.config import HubConfig
from preprocessing.settings import Settings
from studies.demo.rest_client import DemoRestClient
from studies.demo.sources import (
    HospitalSource,
    create_repository_source,
    find_directory_sources,
    generate_phantom_sources,
)
from training.presets import PRESETS

DEFAULT_PORT = 8000
CPU_COUNT = os.process_cpu_count() or 1
MAX_THREADS = 4
MAX_STUDY_NAME_LENGTH = 120


def run_demo(
    *,
    source_directory: Path | None,
    data_directory: Path,
    port: int | None,
    seed: int,
    run_settings: dict[str, Any] | None,
) -> None:
    """Run the demo on the hospitals in `source_directory`, or on phantoms if it is `None`.

    If `run_settings` is `None`, serve until interrupted. Otherwise execute one run with those
    settings, print the run's JSON and exit.
    """
    with lock_directory(data_directory):
        click.echo(f"Starting the demo in {data_directory}.", err=True)
        sites_directory = create_private_directory(data_directory / "sites")
        if source_directory:
            sources = find_directory_sources(source_directory)
            source_name = source_directory.name
        else:
            sources = generate_phantom_sources(sites_directory, seed)
            source_name = "Phantoms"
        config = _configure_hub(data_directory / "hub", port)
        log_directory = create_private_directory(config.data_directory / "logs")
        with run_hub(config, log_directory=log_directory, with_django=True) as supervisor:
            demo = Demo(config, supervisor, sites_directory, sources)
            study_id = demo.prepare_study(f"{source_name}, seed {seed}")
            if run_settings is None:
                with suppress(KeyboardInterrupt):
                    demo.print_sign_in_instructions()
                    demo.start_repository(Settings().size)
                    supervisor.wait_for_shutdown()
                return
            if run_settings.get("mode") == "centralised":
                demo.start_repository(PRESETS[run_settings.get("preset", "small")].input_size)
            run = demo.execute_run(study_id, seed=seed, run_settings=run_settings)
    # Every child process has stopped, so the JSON is guaranteed to be the last line of output.
    is_completed = run["state"] == "completed"
    if not is_completed:
        click.echo(f"The run did not complete. {run['error']}", err=True)
    click.echo(json.dumps(run))
    sys.exit(0 if is_completed else 1)


def _configure_hub(hub_directory: Path, port: int | None) -> HubConfig:
    clear_hub_variables(preserved=("MAMMOFED_BACKBONE",))
    os.environ.update(
        MAMMOFED_HOME=str(hub_directory),
        MAMMOFED_HOST=LOOPBACK_HOST,
        MAMMOFED_PORT=str(port or find_free_port(preferred_port=DEFAULT_PORT)),
        MAMMOFED_REDIS_PORT=str(find_free_port()),
        MAMMOFED_DEMO="1",
    )
    return HubConfig.from_environment()


class Demo:
    """Controls a running hub. The constructor enrols and starts a worker for each of `sources`."""

    def __init__(
        self,
        config: HubConfig,
        supervisor: Supervisor,
        sites_directory: Path,
        sources: list[HospitalSource],
    ) -> None:
        # These modules import models, so they can be imported only after `django.setup()`.
        from federation.accounts.services import create_api_token
        from studies.demo.provisioning import enrol_source, get_or_create_coordinator

        self._config = config
        self._supervisor = supervisor
        self._sites_directory = sites_directory
        self._coordinator = get_or_create_coordinator()
        self._hospital_by_source = {
            source: enrol_source(
                source, worker_directory=sites_directory / source.name, actor=self._coordinator
            )
            for source in sources
        }
        self._training_sources = [source for source in sources if not source.test_only]
        thread_count = compute_worker_thread_count(
            training_hospital_count=len(self._training_sources)
        )
        workers = [
            _build_worker_process(sites_directory / source.name, thread_count) for source in sources
        ]
        supervisor.start_group(*workers)
        self._api_token = create_api_token(user=self._coordinator)
        self._client = DemoRestClient(
            config.url, self._api_token, check_processes=supervisor.check_crash_loops
        )

    def prepare_study(self, name: str) -> int:
        """Get or create the study `name`, index its hospitals, and return the study's id."""
        test_only_by_hospital = {
            hospital.pk: source.test_only for source, hospital in self._hospital_by_source.items()
        }
        study_id = self._client.get_or_create_study(
            name[-MAX_STUDY_NAME_LENGTH:], test_only_by_hospital
        )
        self._client.index_hospitals(
            {hospital.pk: hospital.name for hospital in self._hospital_by_source.values()}
        )
        return study_id

    def start_repository(self, input_size: int) -> None:
        """Export each training hospital's images to a repository, then enrol and index it."""
        from studies.demo.provisioning import enrol_source

        repository = create_repository_source(self._sites_directory, list(self._hospital_by_source))
        for source in self._training_sources:
            self._export_images(source, repository.image_directory, input_size)
        worker_directory = self._sites_directory / repository.name
        hospital = enrol_source(
            repository, worker_directory=worker_directory, actor=self._coordinator
        )
        self._supervisor.start_group(
            _build_worker_process(worker_directory, min(CPU_COUNT, MAX_THREADS))
        )
        self._client.index_hospitals({hospital.pk: hospital.name}, quiet=True)

    def print_sign_in_instructions(self) -> None:
        """Create the hospitals' users, reset every password, and print the credentials."""
        from federation.hospitals.models import Role
        from studies.demo.provisioning import get_or_create_member, reset_passwords

        members = [
            get_or_create_member(hospital, role)
            for hospital in self._hospital_by_source.values()
            for role in Role
        ]
        passwords = reset_passwords([self._coordinator, *members])
        column_width = max(len(username) for username in passwords)
        accounts = "\n".join(
            f"  {username:{column_width}}  {password}" for username, password in passwords.items()
        )
        click.echo(
            f"\nmammofed is at {self._config.url}\n\nSign in as one of:\n{accounts}\n\n"
            f"The coordinator's API token: {self._api_token}\n\nStop everything with Ctrl-C."
        )

    def execute_run(
        self, study_id: int, *, seed: int, run_settings: dict[str, Any]
    ) -> dict[str, Any]:
        """Train once in study `study_id`. Return the run's JSON, with a local `model_file` path."""
        run_id = self._client.start_run(study_id, seed=seed, run_settings=run_settings)
        run = self._client.wait_for_run(run_id)
        if run["model_file"]:
            model_path = self._config.data_directory / "models" / f"run-{run_id}.safetensors"
            self._client.download_file(run["model_file"], model_path)
            run["model_file"] = str(model_path)
        return run

    def _export_images(
        self, source: HospitalSource, output_directory: Path, input_size: int
    ) -> None:
        """Run `mammofed export` for `source` as a hospital would, at low CPU priority."""
        worker_directory = self._sites_directory / source.name
        options = ["--home", worker_directory, "--size", input_size, "--unmasked"]
        command = [
            "nice",
            *build_python_command("federation", "export", output_directory, *options),
        ]
        self._supervisor.run_to_completion(
            ChildProcess(f"The export of {source.name}", command, worker_directory / "export.log")
        )


def compute_worker_thread_count(*, training_hospital_count: int) -> int:
    return min(max(CPU_COUNT // training_hospital_count, 1), MAX_THREADS)


def _build_worker_process(worker_directory: Path, thread_count: int) -> ChildProcess:
    command = build_python_command(
        "federation", "worker", "--home", worker_directory, "--threads", thread_count
    )
    return ChildProcess(
        f"The worker of {worker_directory.name}", command, worker_directory / "worker.log"
    )
