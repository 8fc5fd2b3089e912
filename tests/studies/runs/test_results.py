import csv
import io

from django.urls import reverse

from federation.formats.results import EstimateRecord, RunDetails
from studies.catalog.models import Image
from studies.datasets.manifests import read_manifest
from studies.runs.results.notes import format_estimate_note
from studies.runs.services import launch_run
from tests.support import list_study_images


def exclude_first_image(api, run, split):
    manifest = read_manifest(run.participants.get().manifest_hash)
    image = Image.objects.get(pseudonym=manifest.splits[split][0].image)
    body = {"action": "exclude", "ground": "other", "images": [image.pk]}
    assert api.post(f"/api/v1/studies/{run.study_id}/decisions/", body).status_code == 201


def test_scores_after_excluding_one_image_are_refused_with_the_reason(
    federation, api, users, client
):
    east_worker = federation.add_hospital()
    run = federation.complete_run(federation.launch_run(east_worker, rounds=1))
    model = api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Pilot"}).json()["id"]
    url = f"/api/v1/models/{model}/evaluations/"

    def evaluate_model():
        api.post(url, {"hospital": east_worker.hospital.pk})
        east_worker.run_open_jobs()
        return api.get(url).json()["results"][0]

    figures = api.get(f"/api/v1/runs/{run.pk}/results/").json()["hospitals"]["east"]["figures"]
    assert evaluate_model()["result"]["figures"] == figures
    exclude_first_image(api, run, "test")
    refused = evaluate_model()
    assert (refused["state"], refused["result"]) == ("failed", None)
    assert "fewer patients than its minimum" in refused["error"]
    client.force_login(users.coordinator)
    assert "east refused to score" in client.get(run.version.get_absolute_url()).text

    # The same training images and seed produce the same model.
    exclude_first_image(api, run, "validation")
    dataset = federation.freeze_dataset(run.dataset.study)
    repeated, reseeded = (
        federation.complete_run(
            launch_run(dataset=dataset, actor=users.coordinator, rounds=1, seed=seed)
        )
        for seed in (run.seed, run.seed + 1)
    )
    body = api.get(f"/api/v1/runs/{repeated.pk}/").json()
    assert (body["state"], body["test"]["east"]["confusion"]) == ("completed", [])
    assert body["test"]["east"]["suppression"]["reason"] == "overlap"
    assert [symptom["code"] for symptom in body["symptoms"]] == ["refused"]
    assert "east refused to score" in client.get(repeated.get_absolute_url()).text
    pooled = api.get(f"/api/v1/runs/{repeated.pk}/results/").json()["pooled"]
    assert pooled["figures"]["f1_weighted"]["reason"] == "overlap"
    assert "refused to score it" in body["chosen_round_warning"]
    model = api.post(f"/api/v1/runs/{repeated.pk}/register/", {"name": "Repeat"}).json()["id"]
    for text in (
        client.get(repeated.get_absolute_url()).text,
        api.get(f"/api/v1/models/{model}/as/card/").text,
    ):
        assert body["chosen_round_warning"] in text
        assert "Validation chose" not in text
        assert "Chosen on validation" not in text
    body = api.get(f"/api/v1/runs/{reseeded.pk}/").json()
    assert body["test"]["east"]["confusion"]
    assert body["chosen_round_warning"] is None
    assert "Validation chose round 1" in client.get(reseeded.get_absolute_url()).text

    measures = [image["measures"] for image in list_study_images(api, run.dataset.study)]
    assert all(item["breast_area"] == round(item["breast_area"], 1) for item in measures)


def test_run_with_withheld_scores_has_one_estimate_per_metric_on_every_route(
    federation, api, users, client
):
    east_worker = federation.add_hospital("east", min_patients=3)
    north_worker = federation.add_hospital(
        "north", min_patients=3, suppress_single_patient_classes=True
    )
    for worker in (east_worker, north_worker):
        header, *rows = worker.site.settings.labels.read_text().splitlines()
        # Each patient has four rows, and the classes are spread evenly over the patients.
        rows = [f"{row[:-1]}{index // 4 % 5 + 1}" for index, row in enumerate(rows)]
        worker.site.settings.labels.write_text("\n".join([header, *rows]))
    run = federation.complete_run(federation.launch_run(east_worker, north_worker))
    results = api.get(f"/api/v1/runs/{run.pk}/results/").json()
    assert results["hospitals"]["north"]["suppression"]["reason"] == "small_class"
    assert results["hospitals"]["north"]["confusion"] == []
    assert results["mean"]["f1_weighted"]["omitted"] == ["north"]

    columns = {name: summary["figures"] for name, summary in results["hospitals"].items()}
    columns |= {"Mean": results["mean"], "Pooled": results["pooled"]["figures"]}
    comparison = api.get(f"/api/v1/studies/{run.study_id}/comparison/", {"run": run.pk}).json()
    assert len(comparison["figures"]) == 40
    for record in comparison["figures"]:
        expected = columns[record["hospital"]][record["figure"]]
        assert {key: record[key] for key in expected} == expected

    client.force_login(users.coordinator)
    model = api.post(f"/api/v1/runs/{run.pk}/register/", {"name": "Pilot"}).json()["id"]
    note = format_estimate_note(EstimateRecord(**results["mean"]["f1_weighted"]))
    assert note.endswith("; without north")
    for text in (
        client.get(run.get_absolute_url()).text,
        client.get(
            reverse("compare", args=[run.study_id]), {"run": run.pk, "figure": "f1_weighted"}
        ).text,
        client.get(reverse("versions", args=[run.study_id])).text,
        api.get(f"/api/v1/models/{model}/as/card/").text,
    ):
        assert note in text
    table = client.get(reverse("results-table", args=[run.pk])).content.decode("utf-8-sig")
    rows = {
        (row["hospital"], row["figure"]): row
        for row in csv.DictReader(io.StringIO(table))
        if not row["slice"]
    }
    assert rows["Mean", "f1_weighted"]["omitted"] == "north"
    assert rows["north", "f1_weighted"]["reason"] == "small_class"


def test_result_of_release_0_2_1_preserves_its_values_and_withholds_its_intervals():
    def build_summary(value):
        figures = {"sensitivity": {"value": value, "low": value, "high": value}}
        summary = {"images": 9, "patients": 5, "confusion": [], "calibration": [], "slices": {}}
        return summary | {"figures": figures, "software": {}, "loss": 1, "test_only": False}

    hospitals = {"east": build_summary(1.0), "north": build_summary(None)}
    stored = {
        "mean": hospitals["east"]["figures"],
        "pooled": hospitals["east"],
        "hospitals": hospitals,
    }
    assert RunDetails.model_validate(stored).to_json()["mean"]["sensitivity"] == {
        "value": 1,
        "low": None,
        "high": None,
        "reason": "old_method",
        "omitted": ["north"],
    }
