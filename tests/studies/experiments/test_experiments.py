import pytest

from studies.core.services import accept_study, set_study_hospitals
from studies.curation.selection import Selection
from studies.datasets.manifests import read_labelled_images
from studies.datasets.models import Dataset
from studies.runs.models import Run
from tests.studies.datasets.label_tables import edit_label_table

TEST_PERCENT = 40  # The default split has too few patients for a confidence interval.


def test_the_papers_experiment_scores_every_arm_on_the_same_images(federation, api):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    study = federation.create_study(east, test_only=[north])
    dataset = federation.freeze_dataset(study, test_percent=TEST_PERCENT)
    federation.add_repository(east)
    body = api.post(f"/api/v1/datasets/{dataset.pk}/experiment/", {"total_epochs": 10}).json()

    runs = Run.objects.order_by("pk")
    federated = [("federated", 10, 1), ("federated", 5, 2), ("federated", 2, 5)]
    assert list(runs.values_list("mode", "rounds", "local_epochs")) == [
        *[("centralised", 10, 1), ("local", 10, 1), *federated],
        *[("local", 10, 1), *federated],
    ]
    (left_out,) = body["left_out"]
    assert "Centralised, uncurated and only resized, is left out" in left_out
    assert "--unmasked" in left_out
    assert (
        len({tuple(run.participants.exclude(test_key="").values_list("test_key")) for run in runs})
        == 1
    )
    curated, raw = (
        run.participants.get(trains=True).counts["train"]["images"] for run in (runs[1], runs[5])
    )
    assert raw > curated

    for run in runs[2:]:
        api.post(f"/api/v1/runs/{run.pk}/cancel/")
    federation.complete_run(runs[0])
    rows = api.get(f"/api/v1/experiments/{body['id']}/").json()["figures"]
    f1 = {(r["arm"], r["hospital"]): r for r in rows if r["figure"] == "f1_weighted"}
    local_row, centralised_row = f1["east alone", "Mean"], f1["Centralised", "Mean"]
    assert local_row["value"] == f1["east alone", "east"]["value"]
    assert abs(local_row["gap_value"] - (local_row["value"] - centralised_row["value"])) < 1e-9
    assert local_row["gap_low"] <= local_row["gap_value"] <= local_row["gap_high"]


@pytest.mark.parametrize("has_uncurated_manifest", [True, False], ids=["current", "release-0.2.1"])
def test_baseline_of_an_older_version_differs_only_in_curation_and_harmonisation(
    federation, api, users, has_uncurated_manifest
):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    late_paths = sorted(east.image_directory.rglob("*.dcm"))[:4]
    late_files = {path: path.read_bytes() for path in late_paths}
    for path in late_paths:
        path.unlink()
    study = federation.create_study(east)
    api.put(f"/api/v1/studies/{study.pk}/harmonisation/", {"normalisation": "per_image"})
    dataset = federation.freeze_dataset(study)
    study.refresh_from_db()
    uncurated_images = Selection(study, curated=False).included_images
    expected_images = set(uncurated_images.values_list("pseudonym", flat=True))
    if not has_uncurated_manifest:
        dataset.partitions.update(uncurated_manifest_hash="")

    for path, content in late_files.items():
        path.write_bytes(content)
    edit_label_table(east, lambda row: row | {"patient": f"N{row['patient']}", "birads": "3"})
    hospitals = {east.hospital: False, north.hospital: False}
    set_study_hospitals(study=study, hospitals=hospitals, actor=users.coordinator)
    accept_study(participation=study.participations.get(accepted_at=None), actor=None)
    federation.run_open_jobs()
    response = api.post(f"/api/v1/datasets/{dataset.pk}/experiment/", {"total_epochs": 10})
    assert response.status_code == 201

    baseline = Dataset.objects.get(curated=False)
    assert (dataset.normalisation, baseline.normalisation) == ("per_image", "standard")
    curated_images, baseline_images = (
        read_labelled_images(version.partitions.get().manifest_hash)
        for version in (dataset, baseline)
    )
    assert curated_images.items() < baseline_images.items()
    if has_uncurated_manifest:
        assert baseline_images.keys() == expected_images
    else:
        assert baseline_images.keys() <= expected_images
    assert len({run.participants.get().test_key for run in Run.objects.all()}) == 1


def test_comparison_lists_differing_settings_and_pairs_only_equal_test_sets(federation, api):
    study = federation.create_study(federation.add_hospital())
    dataset = federation.freeze_dataset(study, test_percent=TEST_PERCENT)
    run_ids = []
    for settings in ({}, {"seed": 0}, {"fold": 2}):
        response = api.post(f"/api/v1/datasets/{dataset.pk}/runs/", {"rounds": 1} | settings)
        run_ids.append(response.json()["id"])
        federation.complete_run(Run.objects.get(pk=run_ids[-1]))
    body = api.get(f"/api/v1/studies/{study.pk}/comparison/", {"run": run_ids}).json()
    assert body["settings"] == {"Fold": ["None", "None", "2"]}
    reference_gap, same_split_gap, other_split_gap = (
        (row["gap_low"], row["gap_value"], row["gap_high"])
        for row in body["figures"]
        if (row["hospital"], row["figure"]) == ("east", "f1_weighted")
    )
    assert reference_gap == other_split_gap == (None, None, None)
    low, value, high = same_split_gap
    assert low < value == 0 < high  # A score interval has a non-zero width for equal results.
