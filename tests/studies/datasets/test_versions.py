"""Dataset versions after a hospital's images change, and with non-default freeze settings."""

import numpy as np
import pytest

from federation.common.errors import ConflictError
from federation.worker.store.database import Store
from preprocessing.settings import Settings
from studies.curation.decisions import record_decision
from studies.curation.rules import update_rules
from studies.curation.selection import Selection
from studies.datasets.manifests import read_labelled_images
from studies.runs.services import launch_run
from training.model_file import load_model


def get_image_path(worker, image):
    with Store(worker.site.data_directory) as store:
        return worker.image_directory / store.get_entry(image.pseudonym).path


def test_missing_image_blocks_training_and_decisions_persist_across_reindexing(
    federation, users, api
):
    east = federation.add_hospital()
    study = federation.create_study(east)
    first = federation.freeze_dataset(study)
    withdrawn, excluded = Selection(study).included_images[:2]
    excluded_images = east.hospital.images.filter(pk=excluded.pk)
    record_decision(
        images=excluded_images,
        study=study,
        actor=users.coordinator,
        action="exclude",
        reason="other",
    )
    path = get_image_path(east, withdrawn)
    file_bytes = path.read_bytes()
    path.unlink()
    east.index_images()

    with pytest.raises(ConflictError, match="east has changed or withdrawn 1 of this version's"):
        launch_run(dataset=first, actor=users.coordinator)
    update_rules(study=study, actor=users.coordinator, min_pixels=100)
    second = federation.freeze_dataset(study)
    comparison = api.get(f"/api/v1/datasets/{second.pk}/since/{first.pk}/").json()
    [change] = comparison["hospitals"]
    assert (change["added"], change["removed"], change["moved"]) == (0, 2, 0)
    assert comparison["settings"] == [
        {"name": "Pixels on the longer side", "before": "256", "after": "100"}
    ]

    path.write_bytes(file_bytes)
    east.index_images()
    assert api.get(f"/api/v1/datasets/{first.pk}/readiness/").json() == {"problems": []}


def test_uncurated_unharmonised_dataset_trains_on_all_labelled_images_resized(federation, users):
    north = federation.add_hospital("north")
    dataset = federation.freeze_dataset(
        federation.create_study(north), curated=False, harmonised=False
    )
    assert len(read_labelled_images(dataset.partitions.get().manifest_hash)) == 48
    run = federation.complete_run(launch_run(dataset=dataset, actor=users.coordinator, rounds=1))
    assert run.state == "completed"
    assert not load_model(run.checkpoints.last().path)[1].harmonised
    with Store(north.site.data_directory) as store:
        entry = store.get_entry(north.hospital.images.first().pseudonym)
        resized = store.get_pixels(entry.content_hash, Settings(harmonise=False))
    # The stored 14-bit values, 6,000 to 11,000, are only scaled to 16 bits: air stays bright.
    assert np.median(resized[:, 120:136][:4]) == pytest.approx(11_000 * 4, rel=0.25)
    assert resized.min() >= 6000 * 4


@pytest.mark.parametrize("method", ["min_max", "per_image"])
def test_study_normalisation_is_stored_in_the_trained_model(federation, users, api, method):
    study = federation.create_study(federation.add_hospital())
    default_dataset = federation.freeze_dataset(study)
    api.put(f"/api/v1/studies/{study.pk}/harmonisation/", {"normalisation": method})
    dataset = federation.freeze_dataset(study)
    assert dataset.content_hash != default_dataset.content_hash
    run = federation.complete_run(launch_run(dataset=dataset, actor=users.coordinator, rounds=1))
    normalisation = load_model(run.checkpoints.last().path)[1].normalisation
    assert normalisation.per_image == (method == "per_image")
    assert (normalisation.offset < 0.05 and normalisation.scale > 0.7) == (method == "min_max")


def test_hospital_below_min_images_has_no_partition(federation, users):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    study = federation.create_study(east, north)
    excluded_ids = (
        Selection(study).included_images.filter(hospital=north.hospital)[:20].values("pk")
    )
    record_decision(
        images=north.hospital.images.filter(pk__in=excluded_ids),
        study=study,
        actor=users.coordinator,
        action="exclude",
        reason="other",
    )
    update_rules(study=study, actor=users.coordinator, min_images=20)
    assert [
        partition.hospital.name for partition in federation.freeze_dataset(study).partitions.all()
    ] == ["east"]
    update_rules(study=study, actor=users.coordinator, min_images=100)
    with pytest.raises(ConflictError, match="No training hospital has the 100 images"):
        federation.freeze_dataset(study)
