"""Rounds without training on a provisioned NVIDIA FLARE server and its sites."""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from nvflare.fuel.flare_api.flare_api import new_secure_session

from benchmarks.peers import common

ENVIRONMENT = {"MALLOC_ARENA_MAX": "4"}  # The value that FLARE's start scripts set.
PORT = 8002
ADMIN = "admin@example.org"
POLL_SECONDS = 0.05  # By default, sites poll every 2 s and the server polls every 0.5 s.
BUILDERS = (
    "workspace.WorkspaceBuilder",
    "static_file.StaticFileBuilder",
    "cert.CertBuilder",
    "signature.SignatureBuilder",
)


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def provision_project(group: common.ProcessGroup, sites: list[str]) -> Path:
    """Provision a server and `sites`; return the directory of the participants' startup kits."""
    participants = [
        {"name": "localhost", "type": "server", "fed_learn_port": PORT},
        {"name": ADMIN, "type": "admin", "role": "project_admin"},
        *({"name": site, "type": "client"} for site in sites),
    ]
    project = {
        "api_version": 3,
        "name": "benchmark",
        "description": "A benchmark",
        "participants": [participant | {"org": "study"} for participant in participants],
        "builders": [{"path": f"nvflare.lighter.impl.{builder}"} for builder in BUILDERS],
    }
    write_json(group.directory / "project.yml", project)
    group.run_process("provision", "nvflare", "provision", "-p", "project.yml", "-w", "kits")
    kits_directory = group.directory / "kits/benchmark/prod_00"

    # By default all servers on a machine share one job store, and would resume each other's jobs.
    local_directory = kits_directory / "localhost/local"
    resources = json.loads((local_directory / "resources.json.default").read_text())
    resources["snapshot_persistor"]["args"]["storage"]["args"]["root_dir"] = str(
        kits_directory / "snapshots"
    )
    job_manager = next(
        component for component in resources["components"] if component["id"] == "job_manager"
    )
    job_manager["args"]["uri_root"] = str(kits_directory / "jobs")
    write_json(local_directory / "resources.json", resources)
    return kits_directory


def start_participant(group: common.ProcessGroup, kit: Path, role: str, *settings: str) -> int:
    """Run the command of the start script in `kit`, without the restart loop; return the pid."""
    return group.start_process(
        kit.name,
        *(sys.executable, "-m", f"nvflare.private.fed.app.{role}.{role}_train"),
        *("-m", kit, "-s", f"fed_{role}.json"),
        *("--set", "secure_train=true", "config_folder=config", "org=study", *settings),
    )


def write_job(job_directory: Path, options: argparse.Namespace) -> None:
    settings = {
        "megabytes": options.megabytes,
        "num_clients": options.hospitals,
        "num_rounds": options.rounds,
        "task_check_period": POLL_SECONDS,
    }
    server_config = {
        "server": {"task_request_interval": POLL_SECONDS},
        "workflows": [{"id": "fedavg", "path": "flare_job.TimedFedAvg", "args": settings}],
    }
    client_config = {
        "executors": [{"tasks": ["train"], "executor": {"path": "flare_job.HospitalExecutor"}}]
    }
    for role, config in ("server", server_config), ("client", client_config):
        write_json(
            job_directory / f"app/config/config_fed_{role}.json", {"format_version": 2} | config
        )
    meta = {"name": "benchmark", "deploy_map": {"app": ["@ALL"]}, "min_clients": options.hospitals}
    write_json(job_directory / "meta.json", meta)
    (job_directory / "app/custom").mkdir()
    shutil.copy(Path(__file__).with_name("flare_job.py"), job_directory / "app/custom")


def main() -> None:
    options = common.parse_arguments(__doc__)
    sites = [f"site-{index}" for index in range(options.hospitals)]
    with common.open_process_group(ENVIRONMENT) as group:
        kits_directory = provision_project(group, sites)
        write_job(group.directory / "job", options)
        server_pid = start_participant(group, kits_directory / "localhost", "server")
        group.wait_for_port(PORT)
        for site in sites:
            start_participant(group, kits_directory / site, "client", f"uid={site}")
        session = new_secure_session(ADMIN, str(kits_directory / ADMIN), timeout=60)
        try:
            group.wait_until(lambda: len(session.get_system_info().client_info) == len(sites))
            time.sleep(3)  # A site registers before it is ready for jobs.
            with common.PeakMemoryMonitor(lambda: [server_pid]) as memory_monitor:
                common.record_timestamp("submitted")
                session.submit_job(str(group.directory / "job"))
                group.wait_until(lambda: common.read_timestamps("finished"))
        finally:
            session.close()
        common.print_measurements(memory_monitor)


if __name__ == "__main__":
    main()
