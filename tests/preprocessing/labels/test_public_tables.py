"""Unmodified tables of public datasets. The expected counts are from the raw BI-RADS columns."""

from collections import Counter
from pathlib import Path

import pytest

from preprocessing.labels import ImageKey, TableError, TableOptions, match_labels, read_table
from preprocessing.reasons import PatientIdProblem

DATA_DIRECTORY = Path(__file__).parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")

INBREAST_COUNTS = {1: 67, 2: 220, 3: 23, 4: 43, 5: 49, 6: 8}


def list_images(directory):
    paths = (path for path in sorted(directory.rglob("*")) if path.suffix in (".png", ".jpg"))
    return [ImageKey(path.relative_to(directory).as_posix()) for path in paths]


def match_hospital_labels(hospital, directory="images"):
    hospital_directory = DATA_DIRECTORY / "hospitals" / hospital
    return match_labels(
        read_table(hospital_directory / "labels.csv"), list_images(hospital_directory / directory)
    )


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("INbreast.csv", INBREAST_COUNTS),
        ("INbreast.xls", INBREAST_COUNTS),
        ("mass_case_description_test_set.csv", {0: 33, 1: 2, 2: 14, 3: 85, 4: 169, 5: 75}),
        ("Radiology-manual-annotations.xlsx", {1: 801, 2: 327, 3: 191, 4: 321, 5: 358, 6: 8}),
    ],
)
def test_every_row_is_parsed(name, expected_counts):
    rows = read_table(DATA_DIRECTORY / "tables" / name).rows
    assert Counter(row.values.get("birads") for row in rows) == expected_counts
    assert all(row.image and row.patient and row.laterality and row.view_position for row in rows)


def test_table_without_birads_column_is_rejected():
    with pytest.raises(TableError, match="no column contains the BI-RADS assessment"):
        read_table(DATA_DIRECTORY / "tables" / "CMMD_clinicaldata_revision.xlsx")


@pytest.mark.parametrize("directory", [".", "images"])
@pytest.mark.parametrize("hospital", ["porto", "cairo-1", "cairo-2"])
def test_every_row_and_image_of_each_hospital_is_matched(hospital, directory):
    result = match_hospital_labels(hospital, directory)
    assert all(label.values.get("birads") is not None for label in result.labels)
    assert (result.unmatched_rows, result.patient_problem) == ([], None)


def test_inbreast_requires_patient_ids_from_file_names():
    table = read_table(DATA_DIRECTORY / "tables" / "INbreast.xls")
    images = list_images(DATA_DIRECTORY / "hospitals" / "porto")
    assert match_labels(table, images).patient_problem == PatientIdProblem.CONSTANT
    options = TableOptions(patient_from="name", patient_pattern="_([^_]+)_")
    assert [
        (label.patient, label.values.get("birads"))
        for label in match_labels(table, images, options).labels
    ] == [
        (label.patient, label.values.get("birads"))
        for label in match_hospital_labels("porto").labels
    ]
