"""Test that workers upgraded from release 0.2.1 start, preserve their settings and finish a run."""

import csv
import io
import json
import zipfile

import pytest
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from tests.release.comparison import assert_preserved
from tests.release.deployment import run_deployment

# The absolute tolerance of every loss and metric, for differences in CPU and torch version.
TOLERANCE = 1e-3
VOLATILE_KEYS = {"ended_at", "software"}


@pytest.fixture(scope="module", params=["sqlite-homes", "postgresql-backups"])
def deployment(request, fixture_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    with run_deployment(fixture_directory, directory, *request.param.split("-")) as deployment:
        deployment.east_settings = deployment.restore_hospital("east")
        deployment.restore_hospital("north")
        deployment.start_worker("east")
        deployment.start_worker("north")
        # Hospital "east" connects only through its proxy, with its CA, and is initially paused.
        east_path = deployment.get_hospital_path("east")
        deployment.first_report = deployment.poll_json(
            east_path, lambda hospital: hospital["presence"] != "offline"
        )
        deployment.run_at_hospital("east", "resume")
        deployment.wait_for_index("east")
        deployment.wait_for_index("north")
        yield deployment


def is_echo_accepted(port, calling_title, called_title):
    sender = AE(calling_title)
    sender.add_requested_context(Verification)
    association = sender.associate("127.0.0.1", port, ae_title=called_title)
    is_accepted = association.is_established
    association.release()
    return is_accepted


def test_resumed_run_matches_the_recorded_result(deployment):
    run_id = deployment.manifest["runs"]["paused"]
    deployment.post_json(f"runs/{run_id}/resume/")
    deployment.wait_for_run(run_id)
    records = deployment.manifest["resumed_responses"]
    deployment.assert_responses_preserved(records, tolerance=TOLERANCE, ignored_keys=VOLATILE_KEYS)


def test_worker_reports_the_same_policy_and_is_still_paused(deployment):
    expected = deployment.get_recorded_body(deployment.get_hospital_path("east"))
    assert_preserved(
        expected | {"presence": "paused"}, deployment.first_report, ignored_keys={"last_seen_at"}
    )


def test_pending_rotation_completes_and_preserves_every_key_of_site_json(deployment):
    original = deployment.east_settings
    expected = original | original["pending"] | {"pending": None}
    actual = json.loads((deployment.working_directory / "east" / "site.json").read_text())
    assert_preserved(expected, actual)


def test_pacs_listener_accepts_only_the_allowed_title(deployment):
    pacs = deployment.east_settings["pacs"]
    assert is_echo_accepted(pacs["port"], pacs["allowed"][0], pacs["title"])
    assert not is_echo_accepted(pacs["port"], "OTHER", pacs["title"])


def test_installed_engines_are_listed(deployment):
    assert (
        deployment.run_at_hospital("east", "engine", "list") == deployment.manifest["engine_list"]
    )


def test_index_from_the_stored_results_returns_the_same_records(deployment):
    records = [
        record for record in deployment.manifest["responses"] if "/images/" in record["path"]
    ]
    # The release's quality measures were precise enough to identify an image.
    deployment.assert_responses_preserved(records, ignored_keys={"measures"})


def test_worklist_lists_the_same_images(deployment, tmp_path):
    worklist_file = tmp_path / "worklist.csv"
    deployment.run_at_hospital(
        "east", "worklist", "write", worklist_file, "--clinician", "east-clinician"
    )
    expected_rows = list(csv.DictReader(io.StringIO(deployment.manifest["worklist"])))
    assert_preserved(expected_rows, list(csv.DictReader(io.StringIO(worklist_file.read_text()))))


def test_data_directory_preserves_its_key_images_inferences_and_egress_log(deployment):
    home = deployment.working_directory / "east"
    with zipfile.ZipFile(deployment.captured_directory / "backups" / "east.zip") as backup:
        for prefix in ("pseudonym.key", "received/", "inferences/"):
            names = [name for name in backup.namelist() if name.startswith(prefix)]
            assert names
            for name in names:
                assert (home / name).read_bytes() == backup.read(name), name
        recorded_log = backup.read("sent.csv")
    current_log = (home / "sent.csv").read_bytes()
    assert current_log.startswith(recorded_log)
    assert len(current_log) > len(recorded_log)
