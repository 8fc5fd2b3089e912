import csv
from collections import defaultdict

import pydicom
import pytest

from preprocessing.phantoms import PROFILES, write_hospital
from preprocessing.pipeline import process
from preprocessing.reasons import EXCLUSIONS, Reason


@pytest.fixture(scope="module", params=PROFILES)
def hospital(request, tmp_path_factory):
    """Return a profile and its label rows, each with the image's absolute `path`."""
    directory = tmp_path_factory.mktemp(request.param)
    write_hospital(directory, request.param, seed=0, patient_count=6)
    with (directory / "labels.csv").open() as table:
        rows = [row | {"path": directory / row["file"]} for row in csv.DictReader(table)]
    return PROFILES[request.param], rows


def test_seed_determines_the_output_bytes(tmp_path):
    def generate_files(directory, seed):
        write_hospital(tmp_path / directory, "phantom-west", seed=seed, patient_count=1)
        return {path.name: path.read_bytes() for path in (tmp_path / directory).rglob("*.*")}

    assert generate_files("first", 1) == generate_files("again", 1) != generate_files("other", 2)


def test_every_breast_has_two_views_with_one_label(hospital):
    _, rows = hospital
    breasts = defaultdict(dict)
    for row in rows:
        breasts[row["patient"], row["side"]][row["view"]] = row["birads"]
    assert len(breasts) == 12
    assert all(views["CC"] == views["MLO"] for views in breasts.values())


def test_small_cohort_includes_excluded_categories_and_implants(hospital):
    _, rows = hospital
    assert {"0", "6"} <= {row["birads"] for row in rows}
    assert any(pydicom.dcmread(row["path"]).get("BreastImplantPresent") == "YES" for row in rows)


def test_headers_mark_phantoms_and_have_unique_uids(hospital):
    _, rows = hospital
    datasets = [pydicom.dcmread(row["path"]) for row in rows]
    assert len({dataset.SOPInstanceUID for dataset in datasets}) == len(rows)
    for dataset in datasets:
        tag_values = (dataset.PatientName, dataset.Manufacturer, dataset.ImageComments)
        assert all("phantom" in str(tag_value).lower() for tag_value in tag_values)


def test_pipeline_recovers_each_phantoms_view_polarity_and_orientation(hospital):
    profile, rows = hospital
    for row in rows:
        result = process(row["path"])
        assert (result.header.side, result.header.view) == (row["side"], row["view"])
        assert (result.inverted, result.flipped) == (profile.inverted, row["side"] == "R")
        assert (Reason.SCANNED_FILM in result.reasons) == profile.is_film
        assert Reason.TAG_CONFLICT not in result.reasons
        assert EXCLUSIONS.intersection(result.reasons) <= {Reason.IMPLANT}


@pytest.mark.parametrize(
    ("name", "patients", "message"),
    [("elsewhere", 1, "phantom-east"), ("phantom-east", 0, "at least 1")],
)
def test_invalid_arguments_raise_value_error(tmp_path, name, patients, message):
    with pytest.raises(ValueError, match=message):
        write_hospital(tmp_path, name, seed=0, patient_count=patients)
