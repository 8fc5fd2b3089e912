"""Test that reindexing release 0.2.1's images with its keys reproduces its records and datasets."""

import pytest

from tests.release.comparison import assert_preserved
from tests.release.deployment import run_deployment

HOSPITALS = ("east", "north")
REINDEXED_KEYS = {"measures"}  # The release's measures could identify an image.
LOSS_TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def deployment(fixture_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reindexing")
    with run_deployment(fixture_directory, directory, "sqlite", "backups") as deployment:
        for name in HOSPITALS:
            deployment.restore_hospital(name)
            (directory / name / "store.sqlite3").unlink()
            deployment.run_at_hospital(name, "resume")
            deployment.start_worker(name)
        for name in HOSPITALS:
            deployment.wait_for_index(name)
        yield deployment


def test_records_pseudonyms_and_counts_are_the_same(deployment):
    routes = ("/images/", "/curation/", "/decisions/", "/review/", "/datasets/")
    records = [
        record
        for record in deployment.manifest["responses"]
        if any(route in record["path"] for route in routes)
    ]
    deployment.assert_responses_preserved(records, ignored_keys=REINDEXED_KEYS)
    for name in HOSPITALS:
        path = deployment.get_hospital_path(name) + "inventory/"
        assert deployment.get_json(path)["counts"] == deployment.get_recorded_body(path)["counts"]


def test_patient_who_opted_out_is_still_excluded(deployment, fixture_directory):
    inputs = fixture_directory / "inputs"
    patient_id = (inputs / "east-opt-outs.csv").read_text("cp1252").splitlines()[1].split(",")[0]
    image_files = [*inputs.glob("east/phantom-*.dcm"), *inputs.glob("pacs/*.dcm")]
    opted_out_files = [path for path in image_files if f"-{patient_id}_" in path.name]
    inventory = deployment.get_json(deployment.get_hospital_path("east") + "inventory/")
    assert opted_out_files
    assert inventory["counts"]["images"] == len(image_files) - len(opted_out_files)


@pytest.mark.parametrize("is_prepared", [True, False], ids=["curated", "uncurated"])
def test_freezing_the_same_content_returns_the_same_version(deployment, is_prepared):
    path = f"{deployment.study_path}datasets/"
    datasets = deployment.get_recorded_body(path)["results"]
    candidates = [dataset for dataset in datasets if dataset["curated"] == is_prepared]
    expected = max(candidates, key=lambda dataset: dataset["version"])
    names = ("validation_percent", "test_percent", "seed", "curated", "harmonised")
    actual = deployment.post_json(path, **{name: expected[name] for name in names})
    assert (actual["id"], actual["content_hash"]) == (expected["id"], expected["content_hash"])


def test_new_repository_reproduces_the_release_run_from_the_export(deployment):
    manifest = deployment.manifest
    export_directory = deployment.captured_directory / "export"
    options = ["--repository", "--images", export_directory, "--min-patients", 1]
    # An empty data directory with the same hospital name, on which a job's seed depends.
    token = deployment.post_json(deployment.get_hospital_path("repository") + "token/")["token"]
    deployment.run_at_hospital("repository", "enrol", deployment.url, token, *options)
    deployment.start_worker("repository")
    deployment.wait_for_index("repository")

    path = f"datasets/{manifest['dataset']}/runs/"
    run = deployment.wait_for_run(
        deployment.post_json(path, **manifest["centralised_settings"])["id"]
    )
    expected = deployment.get_recorded_body(f"runs/{manifest['runs']['centralised']}/")
    assert_preserved(expected["test"], run["test"], tolerance=LOSS_TOLERANCE)


def test_data_directory_has_the_documented_files(deployment):
    home = deployment.working_directory / "east"
    documented_names = {"store.sqlite3", "index-report.txt", "last-index", "engines.json"}
    assert documented_names <= {path.name for path in home.iterdir()}


def test_unused_enrolment_token_still_enrols(deployment, tmp_path):
    token = deployment.manifest["enrolment_token"]
    options = ["--images", tmp_path, "--previews", "off", "--min-patients", 7]
    deployment.run_at_hospital("south", "enrol", deployment.url, token, *options)
    assert deployment.get_json(deployment.get_hospital_path("south"))["min_patients"] == 7
