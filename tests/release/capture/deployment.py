"""Capture the data directories, backups and expected values of one hub and its hospitals."""

import json
import shutil
import socket
from contextlib import ExitStack

from responses import Recorder, hash_downloads, record_hub, record_run
from scenario import Scenario
from tls_proxy import run_tls_proxy

from tests.rig.consortium import Consortium
from tests.rig.postgres import Postgres
from tests.rig.processes import mammofed
from tests.rig.waiting import until

METRICS_TOKEN = "metrics-token"
PRESETS = ("small", "paper", "pretrained", "best")


def capture_deployment(database, working_directory, staging_directory, backbone_directory):
    """Write `staging_directory / database`. Return each preset's model file, and the schema."""
    input_directory = staging_directory / "inputs"
    output_directory = staging_directory / database
    (output_directory / "backups").mkdir(parents=True)
    working_directory.mkdir()
    with ExitStack() as stack:
        # Bound but not listening, so that notifications stay in the outbox.
        mail_socket = stack.enter_context(socket.socket())
        mail_socket.bind(("127.0.0.1", 0))
        settings = {
            "MAMMOFED_BACKBONE": backbone_directory,
            "MAMMOFED_METRICS_TOKEN": METRICS_TOKEN,
            "EMAIL_URL": f"smtp://127.0.0.1:{mail_socket.getsockname()[1]}",
        }
        if database == "postgresql":
            settings["DATABASE_URL"] = stack.enter_context(Postgres(durable=False)).create("hub")
        consortium = Consortium(working_directory, **settings)
        hub_port = consortium.settings["MAMMOFED_PORT"]
        proxy_url = stack.enter_context(run_tls_proxy(input_directory / "server.pem", hub_port))
        stack.enter_context(consortium)

        scenario = Scenario(consortium, input_directory, output_directory / "export", proxy_url)
        scenario.populate()
        manifest = scenario.manifest
        until(lambda: is_every_worker_offline(consortium), 60)
        manifest["responses"] = record_hub(consortium.api, manifest)
        manifest["engine_list"] = consortium.at("east", "engine", "list")
        metrics_headers = {"Authorization": f"Bearer {METRICS_TOKEN}"}
        metrics = consortium.api.get(f"{consortium.url}/metrics", headers=metrics_headers)
        manifest["metrics"] = metrics.raise_for_status().text
        save_state(consortium, database, output_directory)

        # Changes after this line are not included in the saved state.
        manifest |= hash_downloads(consortium.api, manifest)
        manifest["resumed_responses"] = resume_run(consortium, manifest)
        (output_directory / "manifest.json").write_text(json.dumps(manifest, indent=1))
        model_files = {name: consortium.model(manifest["runs"][name]) for name in PRESETS}
        return model_files, consortium.get("schema/?format=json")


def is_every_worker_offline(consortium):
    return all(
        hospital["presence"] != "online" for hospital in consortium.get("hospitals/")["results"]
    )


def save_state(consortium, database, output_directory):
    for name in ("hub", "east", "north"):
        backup_file = output_directory / "backups" / f"{name}.zip"
        mammofed("backup", backup_file, "--home", consortium.folder / name, **consortium.settings)
    if database == "sqlite":
        consortium.hub.stop()
        for name in ("hub", *consortium.workers):
            shutil.copytree(consortium.folder / name, output_directory / "homes" / name)
        consortium.start_hub()


def resume_run(consortium, manifest):
    consortium.at("east", "resume")
    for name in ("east", "north"):
        consortium.start_worker(name)
    run = manifest["runs"]["paused"]
    until(lambda: not consortium.get(f"datasets/{consortium.dataset}/readiness/")["problems"], 120)
    consortium.post(f"runs/{run}/resume/")
    assert consortium.await_run(run)["state"] == "completed"
    recorder = Recorder(consortium.api, manifest["tokens"])
    record_run(recorder, run)
    return recorder.responses
