from pathlib import Path

import pytest

from federation.formats.worker_settings import WorkerSettings
from federation.hospitals.services import register_hospital
from preprocessing.phantoms import PROFILES, write_hospital
from studies.catalog.models import Image
from studies.catalog.revisions import bump_revisions
from tests.studies.factories import create_accepted_study, create_hospital, create_image

REAL_DATA_DIRECTORY = Path(__file__).parents[4] / "shared" / "data" / "hospitals"


def fetch_report(api, study):
    return api.get(f"/api/v1/studies/{study.pk}/harmonisation/").json()


def fetch_findings(api, study, hospital_name):
    """Return the findings for `hospital_name`, keyed by code."""
    findings = fetch_report(api, study)["findings"]
    return {
        finding["code"]: finding for finding in findings if finding["hospital"] == hospital_name
    }


def create_study_from_directories(federation, image_directories):
    for image_directory in image_directories:
        token = register_hospital(
            name=image_directory.name, actor=federation.users.coordinator
        ).token
        worker_settings = WorkerSettings(
            images=image_directory, labels=image_directory / "labels.csv", previews="off"
        )
        federation.workers.append(
            federation.enrol_worker(image_directory.name, token, worker_settings)
        )
    return federation.create_study(*federation.workers)


def test_report_detects_each_defect_injected_into_the_phantoms(federation, api, tmp_path):
    for name in PROFILES:
        write_hospital(tmp_path / "all" / name, name, seed=3, patient_count=30)
    study = create_study_from_directories(federation, sorted((tmp_path / "all").iterdir()))
    east_codes, north_codes, west_codes = (
        fetch_findings(api, study, name).keys() for name in PROFILES
    )

    common_codes = {"implant", "suspected_clips", "birads_0", "birads_6", "few_patients"}
    digital_codes = common_codes | {"suspected_implant", "bad_scan"}
    assert digital_codes <= east_codes
    assert digital_codes | {"polarity", "range", "labels"} <= north_codes
    assert common_codes | {"scanned_film", "labels"} <= west_codes
    assert not {"polarity", "range", "labels", "scanned_film"} & east_codes


def link_sample_images(hospital_name, output_directory):
    """Symlink about 100 evenly spaced real images of `hospital_name` under `output_directory`."""
    source_directory = REAL_DATA_DIRECTORY / hospital_name
    sample_directory = output_directory / hospital_name
    header, *rows = (source_directory / "labels.csv").read_text().splitlines()
    rows = rows[:: len(rows) // 100]
    (sample_directory / "images").mkdir(parents=True)
    (sample_directory / "labels.csv").write_text("\n".join([header, *rows]))
    for row in rows:
        relative_path = row.partition(",")[0]
        (sample_directory / relative_path).symlink_to(source_directory / relative_path)
    return sample_directory


@pytest.mark.skipif(not REAL_DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")
def test_report_detects_differences_between_porto_and_cairo(federation, api, tmp_path):
    study = create_study_from_directories(
        federation, [link_sample_images(name, tmp_path / "all") for name in ("porto", "cairo-1")]
    )
    porto_findings = fetch_findings(api, study, "porto")
    assert {"intensities", "resolution", "breast_area", "classes"} <= porto_findings.keys()
    assert "stretched" in fetch_findings(api, study, "cairo-1")


def test_scanner_is_reported_only_if_it_correlates_with_the_label(users, api):
    east = create_hospital(users)
    study = create_accepted_study(users, east)
    for index in range(40):
        create_image(east, scanner_make="Screening", birads=5 if index < 10 else 1)
        create_image(east, scanner_make="Work-up", birads=5 if index < 12 else 1)
    assert "scanner" not in fetch_findings(api, study, "east")
    Image.objects.filter(hospital=east, scanner_make="Work-up").update(codes={"birads": 5})
    bump_revisions([east.pk])
    findings = fetch_findings(api, study, "east")
    assert findings["scanner"]["level"] == "act"
    assert "100% of its images, against 25%" in findings["scanner"]["evidence"]
    assert (
        findings["missing_class"]["title"]
        == "BI-RADS 2, 3 and 4 are missing from the test set of east"
    )
    assert not study.patient_splits.exists()


def test_hospital_below_min_patients_sends_no_histogram(federation, api):
    study = federation.create_study(
        federation.add_hospital(min_patients=13), federation.add_hospital("north")
    )
    hospital_statistics = fetch_report(api, study)["hospitals"]
    assert [bool(statistics["profile"]) for statistics in hospital_statistics] == [False, True]
