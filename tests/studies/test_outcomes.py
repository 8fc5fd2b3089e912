"""A second outcome needs only its `Outcome` and its reader, and runs beside a BI-RADS study."""

import csv
import json
import re
import shutil

import pytest
from click.testing import CliRunner
from django.test import Client
from django.utils.html import strip_tags

from federation.audit.models import AuditRecord
from federation.cli import main
from federation.hospitals.members import appoint_member
from federation.protocol import IndexRequest
from federation.worker.handlers.indexing import handle_index_job
from federation.worker.store.database import Store
from preprocessing.labels.outcome_reader import OutcomeReader
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS
from studies.core.services import leave_study
from studies.curation.rules import RULE_FIELDS
from studies.datasets.manifests import read_manifest
from studies.runs.models import Run
from tests.support import create_api_client, list_study_images
from training import outcomes
from training.outcomes import OUTCOMES, MergeRule, Outcome, Unit

DENSITY = Outcome(
    name="density",
    title="density",
    description="radiologists' assessments of breast density",
    classes=("A", "B", "C", "D"),
    is_ordered=True,
    positive_classes=("C", "D"),
    positive_name="dense",
    merge_rule=MergeRule.HIGHEST,
    unit=Unit.IMAGE,
)
DENSITY_READER = OutcomeReader(
    display_name="density",
    description="breast density",
    accepted_values="A to D",
    header_pattern=re.compile("density"),
    parse_cell={"a": 1, "b": 2, "c": 3, "d": 4}.get,
    merge_values=max,
    bilateral_values=DENSITY.labels,
)
PATIENT_WITHOUT_DENSITY = "phantom-east-0002"


@pytest.fixture(autouse=True)
def density_outcome(monkeypatch):
    monkeypatch.setitem(OUTCOMES, DENSITY.name, DENSITY)
    monkeypatch.setitem(OUTCOME_READERS, DENSITY.name, DENSITY_READER)


@pytest.fixture
def east_worker(federation, users):
    """Return a worker whose label table has a density for every patient except one."""
    east_worker = federation.add_hospital()
    rows = read_rows(east_worker.site.settings.labels)
    for row in rows:
        has_density = row["patient"] != PATIENT_WITHOUT_DENSITY
        row["density"] = "ABCD"[int(row["patient"][-4:]) % 4] if has_density else ""
    write_rows(east_worker.site.settings.labels, rows)
    appoint_member(hospital=east_worker.hospital, user=users.steward, role="steward")
    appoint_member(hospital=east_worker.hospital, user=users.clinician, role="clinician")
    return east_worker


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def get_page_text(user, path):
    client = Client(SERVER_NAME="localhost")
    client.force_login(user)
    response = client.get(path)
    assert response.status_code == 200, path
    html = response.getvalue().decode()
    accessible_names = re.findall(r'(?:aria-label|title|alt)="([^"]*)"', html)
    without_scripts = re.sub(r"<script.*?</script>", "", html, flags=re.DOTALL)
    return " ".join([strip_tags(without_scripts), *accessible_names])


def get_indexed_outcomes(worker):
    return {name for image in worker.hospital.images.all() for name in image.codes}


def test_each_outcome_agrees_with_its_reader():
    assert OUTCOMES.keys() == OUTCOME_READERS.keys()
    assert outcomes.DEFAULT_OUTCOME.name == DEFAULT_OUTCOME
    for name, outcome in OUTCOMES.items():
        reader = OUTCOME_READERS[name]
        assert (reader.display_name, reader.accepted_values) == (outcome.title, outcome.code_range)
        for code, code_name in outcome.code_names.items():
            assert reader.parse_cell(code_name.lower()) == code
        assert reader.reason_by_value == {extra.code: extra.reason for extra in outcome.extra_codes}
        assert set(reader.reason_by_value.values()) <= set(RULE_FIELDS)
        # A reader always returns one of the rows' codes, so it cannot implement `UNANIMOUS`.
        assert outcome.merge_rule == MergeRule.HIGHEST
        for label in outcome.labels:
            assert reader.merge_values(range(1, label + 1)) == label
            assert reader.merge_values(range(label, 0, -1)) == label


def test_density_study_runs_end_to_end_concurrently_with_a_birads_study(
    federation, api, users, east_worker
):
    birads_study = federation.create_study(east_worker)
    birads_dataset = federation.freeze_dataset(birads_study)
    hospital_id = east_worker.hospital.pk
    body = {"name": "Tissue", "outcome": "density", "hospitals": [{"hospital": hospital_id}]}
    study = api.post("/api/v1/studies/", body, format="json").json()
    study_path = f"/studies/{study['id']}/"
    assert study["outcome"] == "density"
    assert "Receives only density" in get_page_text(users.steward, f"/hospitals/{hospital_id}/")
    create_api_client(users.steward).post(f"/api/v1/hospitals/{hospital_id}{study_path}accept/")
    assert api.post(f"/api/v1{study_path}datasets/", {}, format="json").status_code == 409
    east_worker.run_open_jobs()

    (counts,) = api.get(f"/api/v1{study_path}curation/").json()
    assert counts["excluded"]["unlabelled"] == 4
    assert counts["excluded"].keys().isdisjoint({"birads_0", "birads_6"})
    assert "birads_0" not in api.get(f"/api/v1{study_path}rules/").json()
    images_url = f"/api/v1{study_path}images/"
    image = api.get(images_url, {"status": "ok", "density": 1}).json()["results"][0]
    assert "birads" not in api.get(images_url).text

    clinician = create_api_client(users.clinician)
    correction = {"outcome": "density", "value": "D", "basis": "report"}
    correction_url = f"/api/v1/images/{image['id']}/label/"
    assert clinician.post(correction_url, correction | {"value": "5"}).status_code == 409
    assert clinician.post(correction_url, correction).json()["density"] == 4
    corrected_images = api.get(images_url, {"density": 4}).json()["results"]
    corrected_image = next(item for item in corrected_images if item["id"] == image["id"])
    assert (corrected_image["density"], corrected_image["corrected_density"]) == (1, 4)
    assert federation.freeze_dataset(birads_study) == birads_dataset
    birads_correction = {"birads": 5, "basis": "report"}
    clinician.post(f"/api/v1/images/{image['id']}/birads/", birads_correction, format="json")

    dataset = api.post(f"/api/v1{study_path}datasets/", {}, format="json").json()
    run_id = api.post(
        f"/api/v1/datasets/{dataset['id']}/runs/", {"rounds": 1}, format="json"
    ).json()["id"]
    run = federation.complete_run(Run.objects.get(pk=run_id))
    assert run.state == "completed"
    assert len(run.result.details["pooled"]["confusion"]) == 4
    manifest = read_manifest(run.dataset.partitions.get().manifest_hash)
    labels = {row.image: row.label for rows in manifest.splits.values() for row in rows}
    assert (manifest.outcome, labels[image["pseudonym"]]) == (DENSITY, 4)

    model = api.post(f"/api/v1/runs/{run_id}/register/", {"name": "Pilot"}).json()
    evaluations_url = f"/api/v1/models/{model['id']}/evaluations/"
    api.post(evaluations_url, {"hospital": hospital_id})
    inference = clinician.post(
        f"/api/v1/hospitals/{hospital_id}/inferences/", {"model": model["id"]}
    ).json()
    east_worker.run_open_jobs()
    assert len(api.get(evaluations_url).json()["results"][0]["result"]["confusion"]) == 4
    predictions = clinician.get(f"/api/v1/inferences/{inference['id']}/").json()["answers"]
    assert [list(item["probabilities"]) for item in predictions] == [list("ABCD")] * 4
    image_path = next(east_worker.image_directory.rglob(f"{PATIENT_WITHOUT_DENSITY}*.dcm"))
    output = CliRunner().invoke(main, ["predict", str(run.version.path), str(image_path)]).stdout
    assert json.loads(output)["density"] in DENSITY.classes

    study_pages = ["", "curate/", "curate/flow.csv", "curate/flow.svg", "curate/density.csv"]
    study_pages += ["images/", f"images/{image['id']}/", "review/", "harmonise/", "freeze/"]
    study_pages += ["runs/", f"compare/?run={run_id}", "models/"]
    paths = [study_path + page for page in study_pages]
    paths += [f"/datasets/{dataset['id']}/{page}" for page in ("", "launch/", "experiment/")]
    paths += [f"/runs/{run_id}/", f"/models/{model['id']}/", f"/models/{model['id']}/as/card/"]
    texts = {path: get_page_text(users.coordinator, path) for path in paths}
    birads_terms = {
        path: terms
        for path, text in texts.items()
        if (terms := re.findall(r"(?i).{0,30}(?:bi-?rads|suspicious).{0,30}", text))
    }
    assert birads_terms == {}
    assert "Corrected to density D" in texts[f"{study_path}images/{image['id']}/"]
    assert "No density" in texts[f"{study_path}curate/"]
    queue_text = get_page_text(users.clinician, f"/hospitals/{hospital_id}/review/")
    assert "Density, A to D" in queue_text
    assert "BI-RADS, 0 to 6" in queue_text


def test_worker_sends_labels_only_for_accepted_outcomes(federation, users, east_worker):
    east_worker.index_images()
    birads_study = federation.create_study(east_worker)
    federation.create_study(east_worker, outcome_name="density", accepted=False)
    east_worker.index_images()
    assert get_indexed_outcomes(east_worker) == {"birads"}
    body = {"outcome": "density", "value": "A", "basis": "report"}
    url = f"/api/v1/images/{east_worker.hospital.images.first().pk}/label/"
    assert create_api_client(users.clinician).post(url, body).status_code == 409

    study = federation.create_study(east_worker, outcome_name="density")
    assert study.participations.get().accepted_outcome == "density"
    acceptance = AuditRecord.objects.filter(action="study.accepted").latest("pk")
    assert acceptance.details["outcome"] == "density"
    assert get_indexed_outcomes(east_worker) == {"birads", "density"}

    east_worker.send_heartbeat(starting=True)
    leave_study(participation=birads_study.participations.get(), actor=users.steward)
    assert [job.request["outcomes"] for job in east_worker.list_open_jobs()] == [["density"]]
    attempt = east_worker.create_attempt()
    request = attempt.claim_job()
    assert request == IndexRequest(with_records=True, outcomes=["density"])
    with Store(east_worker.site.data_directory) as store:
        result = handle_index_job(request, attempt, store)
    assert "birads" not in result.model_dump_json(include={"records"})
    assert result.counts.labels["density"].codes["none"] == 4


def test_label_error_in_one_outcome_does_not_affect_the_other(federation, api, east_worker):
    birads_study = federation.create_study(east_worker)
    density_study = federation.create_study(east_worker, outcome_name="density")
    included_ids = {image["id"] for image in list_study_images(api, birads_study, status="ok")}
    rows = read_rows(east_worker.site.settings.labels)
    with Store(east_worker.site.data_directory) as store:
        images = east_worker.hospital.images.filter(pk__in=included_ids)
        id_by_path = {store.get_entry(image.pseudonym).path: image.pk for image in images}
    conflict_row, split_row, unlabelled_row = [
        row for row in rows if row["file"] in id_by_path and row["density"] in ("B", "C", "D")
    ][:3]

    def add_copy(row, **cells):
        path = row["file"].replace(".dcm", "_copy.dcm")
        shutil.copy(east_worker.image_directory / row["file"], east_worker.image_directory / path)
        rows.append(row | {"file": path} | cells)

    add_copy(conflict_row, density="A")
    add_copy(split_row, birads="")
    split_row["density"] = unlabelled_row["birads"] = ""
    write_rows(east_worker.site.settings.labels, rows)
    east_worker.index_images()

    def list_exclusion_reasons(study):
        cause_by_id = {image["id"]: image["cause"] for image in list_study_images(api, study)}
        edited_rows = (conflict_row, split_row, unlabelled_row)
        return [cause_by_id[id_by_path[row["file"]]] for row in edited_rows]

    assert list_exclusion_reasons(birads_study) == ["", "", "unlabelled"]
    assert list_exclusion_reasons(density_study) == ["label_conflict", "", ""]


def test_worklist_has_columns_for_the_accepted_outcome(federation, api, east_worker, tmp_path):
    study = federation.create_study(east_worker, outcome_name="density")
    path = tmp_path / "worklist.csv"
    arguments = [
        str(path),
        "--clinician",
        "clinician",
        "--home",
        str(east_worker.site.data_directory),
    ]
    CliRunner().invoke(main, ["worklist", "write", *arguments])
    row = read_rows(path)[0]
    assert "birads" not in " ".join(row)
    row["corrected_density"] = "b" if row["current_density"] == "A" else "a"
    write_rows(path, [row])
    assert (
        "1 decisions recorded" in CliRunner().invoke(main, ["worklist", "read", *arguments]).output
    )
    images = {f"image_{image['pseudonym']}": image for image in list_study_images(api, study)}
    assert images[row["id"]]["corrected_density"] == "ab".index(row["corrected_density"]) + 1


def test_study_with_an_unknown_outcome_is_rejected(api, east_worker):
    body = {"name": "Study", "outcome": "age", "hospitals": [{"hospital": east_worker.hospital.pk}]}
    assert api.post("/api/v1/studies/", body, format="json").status_code == 400


def test_outcome_is_not_reviewable_after_the_steward_leaves_its_only_study(
    federation, users, east_worker, tmp_path
):
    def run_worklist(subcommand, name):
        arguments = [subcommand, tmp_path / name, "--clinician", "clinician"]
        arguments += ["--home", east_worker.site.data_directory]
        return CliRunner().invoke(main, ["worklist", *map(str, arguments)]).output

    federation.create_study(east_worker)
    study = federation.create_study(east_worker, outcome_name="density")
    run_worklist("write", "before.csv")
    leave_study(participation=study.participations.get(), actor=users.steward)
    run_worklist("write", "after.csv")
    header = read_rows(tmp_path / "after.csv")[0]
    assert [name for name in header if name.startswith("corrected_")] == ["corrected_birads"]

    rows = read_rows(tmp_path / "before.csv")[:2]
    for row in rows:
        row["corrected_density"] = "B" if row["current_density"] == "A" else "A"
    rows[0].update(decision="keep", corrected_birads=4 + (rows[0]["current_birads"] == "4"))
    write_rows(tmp_path / "before.csv", rows)
    output = run_worklist("read", "before.csv")
    assert "1 decisions recorded, 0 known" in output
    assert "corrected_density" in output
    image = east_worker.hospital.images.get(pseudonym=rows[0]["id"][-20:])
    assert (list(image.corrected_codes), image.review_reason) == (["birads"], "false_alarm")

    clinician, url = create_api_client(users.clinician), f"/api/v1/images/{image.pk}/label/"
    assert [label["outcome"] for label in clinician.get(url).json()["labels"]] == ["birads"]
    body = {"outcome": "density", "value": "D", "basis": "report"}
    assert clinician.post(url, body).status_code == 409
