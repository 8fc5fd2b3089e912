"""Data leakage, fault injection and restore tests, on one multi-process consortium per database."""

import csv
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest
from redis import Redis, RedisError

from federation.protocol import MAX_PREVIEWS
from tests.end_to_end.markers import MARKER_TEXT, find_markers, write_marked_hospital
from tests.harness.consortium import Consortium
from tests.harness.faults import FaultInjector
from tests.harness.postgres import PostgresServer
from tests.harness.processes import is_running, run_mammofed
from tests.harness.waiting import wait_until

# Together the lists cover every fault type. `benchmarks.faults` injects 100 faults per database.
FAULT_TYPES_BY_DATABASE = {
    "sqlite": ["web", "silent cut", "celery", "worker"],
    "postgresql": ["redis", "reset", "postgresql", "whole hub"],
}


@pytest.fixture(scope="module", params=FAULT_TYPES_BY_DATABASE)
def database(request):
    return request.param


@pytest.fixture(scope="module")
def consortium(database, tmp_path_factory):
    directory = tmp_path_factory.mktemp(database)
    with ExitStack() as stack:
        postgres = (
            stack.enter_context(PostgresServer(durable=False)) if database != "sqlite" else None
        )
        settings = {"DATABASE_URL": postgres.create_database("hub")} if postgres else {}
        consortium = stack.enter_context(Consortium(directory, with_relays=True, **settings))
        consortium.postgres, consortium.redis_commands = postgres, []
        threading.Thread(target=monitor_redis, args=[consortium], daemon=True).start()
        for relay in consortium.relays:
            relay.captured_streams = []
        for name in ("east", "north"):
            image_directory = write_marked_hospital(
                directory / f"{MARKER_TEXT}-{name}", f"phantom-{name}"
            )
            consortium.add_hospital(name, image_directory, "--min-patients", 2)
            consortium.start_worker(name)
        consortium.create_study_and_dataset()
        yield consortium


def monitor_redis(consortium):
    password = (consortium.directory / "hub/secrets/redis").read_text()
    client = Redis(port=consortium.redis_port, password=password, socket_timeout=None)
    with suppress(RedisError), client.monitor() as monitor:
        consortium.redis_commands.extend(entry["command"] for entry in monitor.listen())


def test_no_marker_appears_in_hub_storage_redis_or_network_traffic(consortium):
    image_records = consortium.get_json(f"studies/{consortium.study_id}/images/")["results"]
    image_ids = [image["id"] for image in image_records[-MAX_PREVIEWS:]]
    previews = consortium.post_json(f"studies/{consortium.study_id}/previews/", images=image_ids)
    assert any(preview["png"] for preview in previews)
    consortium.download_model(consortium.launch_run(rounds=1))
    # Make a job fail with an error message that contains a file path.
    image_directory = consortium.directory / f"{MARKER_TEXT}-north"
    moved_directory = image_directory.with_name("moved")
    image_directory.rename(moved_directory)
    failed_run = consortium.wait_for_run(consortium.launch_run(rounds=1, input_size=128))
    moved_directory.rename(image_directory)
    assert "north cannot find its images" in failed_run["error"]
    job_id = failed_run["error"].rpartition(" ")[2].rstrip(".")
    lines = [
        line for line in consortium.workers["north"].log.read_text().splitlines() if job_id in line
    ]
    assert find_markers(lines[-1].encode())
    assert f"run={failed_run['id']} job={job_id}" in lines[-1]
    assert f"run={failed_run['id']} job={job_id}" in consortium.hub.log.read_text()

    hub_files = [path for path in (consortium.directory / "hub").rglob("*") if path.is_file()]
    contents_by_location = {
        str(path): path.read_bytes() for path in [*hub_files, consortium.hub.log]
    }
    contents_by_location["Redis"] = "\n".join(consortium.redis_commands).encode()
    contents_by_location["wire"] = b"".join(
        stream for relay in consortium.relays for stream in relay.captured_streams
    )
    if consortium.postgres:
        contents_by_location["dump"] = subprocess.check_output(
            ["pg_dump", consortium.settings["DATABASE_URL"]]
        )
    assert b"scanner_make" in contents_by_location["wire"]
    assert b"hub:previews" in contents_by_location["Redis"]
    markers_by_location = {
        location: find_markers(data) for location, data in contents_by_location.items()
    }
    assert {location: markers for location, markers in markers_by_location.items() if markers} == {}


def test_job_notifications_are_delivered_through_celery(consortium):
    log = consortium.workers["east"].log.read_text()
    assert log.count("is done") > log.count("without a notification")


def test_hub_and_worker_egress_logs_match(consortium):
    path = f"/hospitals/{consortium.hospital_ids['east']}/departures/?csv"

    def parse_egress_log(text):
        rows = csv.DictReader(text.splitlines())
        return sorted((row["kind"], row["what"], row["bytes"], row["job"]) for row in rows)

    def read_matching_records():
        worker_records = parse_egress_log((consortium.directory / "east/sent.csv").read_text())
        hub_records = parse_egress_log(consortium.steward_clients["east"].get(path).text)
        return [worker_records, hub_records] if worker_records == hub_records else None

    records, _ = wait_until(read_matching_records)
    assert {"index", "weights", "train", "assess"} <= {kind for kind, *_ in records}


def test_process_kills_and_network_partitions_do_not_change_the_weights(consortium, database):
    for relay in consortium.relays:
        relay.captured_streams = None
    injector = FaultInjector(
        consortium, seed=1, max_partition_seconds=2, postgres=consortium.postgres
    )
    report = injector.launch_runs_with_faults(FAULT_TYPES_BY_DATABASE[database], round_count=16)
    assert (len(report.recoveries), report.mismatched_run_ids) == (
        len(FAULT_TYPES_BY_DATABASE[database]),
        [],
    )


def test_run_completes_after_hub_and_worker_are_restored_from_backups(consortium):
    expected = consortium.download_model(consortium.launch_run(rounds=6))
    run_id = consortium.launch_run(rounds=6)
    consortium.wait_for_run(run_id, lambda run: run["rounds_completed"] >= 1)
    consortium.run_site_command("north", "pause")
    consortium.run_site_command("east", "rotate")
    site_backup = consortium.directory / "east.zip"
    hub_backup = consortium.directory / "hub.zip"
    consortium.run_site_command("east", "backup", site_backup)
    run_mammofed("backup", hub_backup, **consortium.settings)
    consortium.workers["east"].wait_for_output("Restarting the worker")
    consortium.wait_for_run(run_id, lambda run: run["hospitals"]["north"]["state"] == "paused")

    children = consortium.hub.list_children()
    assert [process.stop() for process in (consortium.workers["east"], consortium.hub)] == [0, 0]
    assert not any(map(is_running, children))
    for name in ("hub", "east"):
        shutil.rmtree(consortium.directory / name)
    if consortium.postgres:
        consortium.settings["DATABASE_URL"] = consortium.postgres.create_database("restored")

    run_mammofed("restore", hub_backup, **consortium.settings)
    consortium.run_site_command("east", "restore", site_backup)
    consortium.start_worker("east")
    consortium.start_hub()
    consortium.run_site_command("north", "resume")
    assert consortium.download_model(run_id) == expected
