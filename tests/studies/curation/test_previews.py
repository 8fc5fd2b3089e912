import io
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image as PillowImage

from federation.audit.models import AuditRecord
from federation.hospitals.models import Hospital
from federation.runtime.redis_client import get_redis_client
from studies.core.services import set_study_hospitals
from studies.curation.previews import fetch_inspection
from tests.support import list_study_images, run_next_job_in_background


def request_previews(api, study, image_records):
    image_ids = [image["id"] for image in image_records]
    return api.post(f"/api/v1/studies/{study.pk}/previews/", {"images": image_ids})


def test_study_cannot_access_images_of_hospital_that_accepted_only_another_study(federation, api):
    east = federation.add_hospital()
    record = list_study_images(api, federation.create_study(east))[0]
    unaccepted = federation.create_study(east, accepted=False)
    assert list_study_images(api, unaccepted) == []
    assert request_previews(api, unaccepted, [record]).status_code == 404


def test_changing_test_only_to_training_resets_acceptance(federation, users):
    east, north = federation.add_hospital("east"), federation.add_hospital("north")
    study = federation.create_study(east, test_only=[north])
    training_hospitals = {east.hospital: False, north.hospital: False}
    set_study_hospitals(study=study, hospitals=training_hospitals, actor=users.coordinator)
    assert [
        participation.hospital.name
        for participation in study.participations.filter(accepted_at=None)
    ] == ["north"]


def test_previews_are_preprocessed_audited_and_not_stored(federation, api):
    north = federation.add_hospital("north")  # Stored inverted, with burned-in labels.
    study = federation.create_study(north)
    image_records = [
        image for image in list_study_images(api, study, status="ok") if image["side"] == "R"
    ][:4]
    with run_next_job_in_background(north):
        response = request_previews(api, study, image_records)

    assert "no-store" in response["Cache-Control"]
    assert len(response.json()) == 4
    for preview in response.json():
        pixels = np.asarray(PillowImage.open(io.BytesIO(b64decode(preview["png"]))))
        assert pixels.shape == (256, 256)
        assert pixels[:, :20].mean() > 40
        assert pixels[:20, -20:].max() == 0
    assert not get_redis_client().keys("hub:previews*")
    record = AuditRecord.objects.get(action="previews.viewed")
    assert record.details["images"] == [image["pseudonym"] for image in image_records]


def test_worker_enforces_preview_policy_when_hub_copy_is_stale(federation, api):
    east = federation.add_hospital(previews="off")
    study = federation.create_study(east)
    image_records = list_study_images(api, study)[:1]
    expected_body = [
        {
            "image": image_records[0]["id"],
            "png": None,
            "why_not": "This hospital allows no previews.",
        }
    ]
    assert request_previews(api, study, image_records).json() == expected_body
    Hospital.objects.update(previews="full")
    with run_next_job_in_background(east):
        assert request_previews(api, study, image_records).json() == expected_body


def test_image_with_uncertain_mask_is_withheld(federation, api):
    east = federation.add_hospital()
    noise = np.random.default_rng(0).integers(0, 256, (400, 300), np.uint8)
    PillowImage.fromarray(noise).save(east.image_directory / "scan.png")
    study = federation.create_study(east)
    with run_next_job_in_background(east):
        (preview,) = request_previews(
            api, study, list_study_images(api, study, reason="unlabelled")
        ).json()
    assert preview["png"] is None
    assert "Not confidently masked" in preview["why_not"]


def test_preview_reports_offline_hospital(federation, api):
    study = federation.create_study(federation.add_hospital())
    Hospital.objects.update(last_seen_at=None)
    (preview,) = request_previews(api, study, list_study_images(api, study)[:1]).json()
    assert preview["why_not"] == "The hospital is offline."


@pytest.mark.parametrize(
    ("policy", "role", "expected_image"),
    [
        ("full", "clinician", "original"),
        ("full", "coordinator", "cleaned"),
        ("cleaned", "clinician", "cleaned"),
    ],
)
def test_original_requires_clinician_role_and_full_preview_policy(
    federation, users, policy, role, expected_image
):
    north = federation.add_hospital("north", previews=policy)
    study = federation.create_study(north)
    Hospital.objects.update(previews="full")
    image = next(
        image for image in north.hospital.images.all() if "suspected_clips" in image.reasons
    )
    with run_next_job_in_background(north):
        closeup = fetch_inspection(
            image=image, study=None if role == "clinician" else study, actor=getattr(users, role)
        ).closeup

    pixels = np.asarray(PillowImage.open(io.BytesIO(closeup.png)))
    assert pixels.shape == (
        (image.rows, image.columns) if expected_image == "original" else (512, 512)
    )
    assert closeup.inverted
    height, width = pixels.shape
    left, top, right, bottom = np.multiply(
        dict(closeup.bounding_boxes)["suspected_clips"], (width, height, width, height)
    )
    assert pixels[int(top) : int(bottom), int(left) : int(right)].max() > 230
    assert min(x for x, _ in closeup.outline) < 0.02


def test_closeup_is_withheld_when_file_content_has_changed(federation, users):
    east = federation.add_hospital(previews="full")
    federation.create_study(east)
    first_path, *other_paths = sorted(east.image_directory.rglob("*.dcm"))
    for path in other_paths:
        path.write_bytes(first_path.read_bytes())
    image = east.hospital.images.filter(laterality="R").first()
    with run_next_job_in_background(east):
        inspection = fetch_inspection(image=image, study=None, actor=users.clinician)
    assert (inspection.closeup, inspection.unavailable_reason) == (
        None,
        "The hospital no longer has this image.",
    )
