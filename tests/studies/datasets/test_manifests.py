"""A missing or damaged manifest at the hub."""

import pytest
from django.urls import reverse

from federation.common.errors import ConflictError
from studies.datasets.manifests import get_manifest_directory, read_labelled_images
from studies.runs.services import launch_run
from tests.studies.datasets.label_tables import read_label_table


@pytest.mark.parametrize(
    ("damage_content", "expected_message"),
    [
        (None, "is missing"),
        (lambda content: content[:100], "is damaged"),
        (lambda content: content.replace(b'"train"', b'"test"'), "is damaged"),
    ],
    ids=["deleted", "truncated", "altered"],
)
def test_unreadable_manifest_is_reported_and_does_not_block_indexing(
    federation, users, api, client, damage_content, expected_message
):
    east = federation.add_hospital()
    study = federation.create_study(east)
    dataset = federation.freeze_dataset(study)
    manifest_hash = dataset.partitions.get().manifest_hash
    frozen_images = read_labelled_images(manifest_hash)
    assert api.get(f"/api/v1/datasets/{dataset.pk}/readiness/").json() == {"problems": []}
    path = get_manifest_directory() / manifest_hash
    content = path.read_bytes()
    path.unlink()
    if damage_content:
        path.write_bytes(damage_content(content))

    for row in read_label_table(east)[:20]:
        (east.image_directory / row["file"]).unlink()
    east.index_images()
    assert east.hospital.images.filter(is_present=True).count() == 28
    assert not east.list_open_jobs()

    message = f"files/manifests/{manifest_hash} {expected_message}"
    assert message in api.get(f"/api/v1/datasets/{dataset.pk}/readiness/").json()["problems"][0]
    assert message in api.post(f"/api/v1/datasets/{dataset.pk}/runs/", {}).json()["detail"]
    client.force_login(users.coordinator)
    assert message in client.get(dataset.get_absolute_url()).text

    second = federation.freeze_dataset(study, seed=3)
    assert (
        read_labelled_images(second.partitions.get().manifest_hash).items() < frozen_images.items()
    )
    assert api.get(f"/api/v1/datasets/{second.pk}/since/{dataset.pk}/").status_code == 409
    comparison_url = reverse("compare-datasets", args=[second.pk, dataset.pk])
    assert message in client.get(comparison_url, follow=True).text

    path.write_bytes(content)
    with pytest.raises(ConflictError, match="east has changed or withdrawn"):
        launch_run(dataset=dataset, actor=users.coordinator)
