import itertools
import re

import pytest

from federation.common.errors import ConflictError
from federation.hospitals.models import Hospital
from studies.catalog.models import Image
from studies.curation.selection import Selection
from studies.datasets.manifests import read_manifest
from studies.datasets.readiness import validate_training_readiness


def get_patients_by_split(dataset, hospital_name="east"):
    manifest = read_manifest(dataset.partitions.get(hospital__name=hospital_name).manifest_hash)
    patient_by_image = dict(Image.objects.values_list("pseudonym", "patient"))
    return {
        split: {patient_by_image[row.image] for row in rows}
        for split, rows in manifest.splits.items()
    }


def test_splits_are_disjoint_by_patient_and_cover_all_included_images(federation):
    study = federation.create_study(
        federation.add_hospital("east"), test_only=[federation.add_hospital("north")]
    )
    dataset = federation.freeze_dataset(study)
    for first, second in itertools.combinations(get_patients_by_split(dataset).values(), 2):
        assert first.isdisjoint(second)
    assert list(get_patients_by_split(dataset, "north")) == ["test"]
    frozen_image_count = sum(
        split_counts["images"]
        for partition in dataset.partitions.all()
        for split_counts in partition.counts.values()
    )
    assert frozen_image_count == Selection(study).included_images.count()


def test_freezing_identical_content_returns_the_existing_version(federation):
    study = federation.create_study(federation.add_hospital())
    assert federation.freeze_dataset(study) == federation.freeze_dataset(study, seed=5)


def test_label_change_creates_a_new_version_with_the_same_patient_splits(federation):
    east = federation.add_hospital()
    study = federation.create_study(east)
    first = federation.freeze_dataset(study)
    label_table = east.site.settings.labels
    label_table.write_text(re.sub(r",1$", ",2", label_table.read_text(), flags=re.MULTILINE))
    east.index_images()
    second = federation.freeze_dataset(study, seed=99)
    assert second.version == 2
    assert second.content_hash != first.content_hash
    assert get_patients_by_split(second) == get_patients_by_split(first)


def test_freezing_is_rejected_until_the_hospital_accepts_the_study(federation):
    with pytest.raises(ConflictError, match="east has not accepted"):
        federation.freeze_dataset(
            federation.create_study(federation.add_hospital(), accepted=False)
        )


def test_freezing_is_rejected_if_all_images_have_the_same_patient_id(federation):
    east = federation.add_hospital()
    label_table = east.site.settings.labels
    label_table.write_text(re.sub(r"\.dcm,[^,]+,", ".dcm,P1,", label_table.read_text()))
    with pytest.raises(ConflictError, match="every image has the same patient id"):
        federation.freeze_dataset(federation.create_study(east))


@pytest.mark.parametrize(
    ("hospital_fields", "expected_message"),
    [
        ({"last_seen_at": None}, "east is offline"),
        ({"pipeline_version": 0}, "east must upgrade"),
        ({"min_patients": 3}, "The test split at east has 2 of the 3 patients"),
    ],
)
def test_training_readiness_reports_unmet_preconditions(
    federation, hospital_fields, expected_message
):
    dataset = federation.freeze_dataset(federation.create_study(federation.add_hospital()))
    assert validate_training_readiness(dataset) == []
    Hospital.objects.update(**hospital_fields)
    assert expected_message in " ".join(validate_training_readiness(dataset))


def test_launch_is_rejected_if_a_split_is_empty(federation):
    with pytest.raises(ConflictError, match="The training split at east is empty"):
        federation.launch_run(federation.add_hospital(labels=None))
