from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from federation.audit.services import record_audit_event
from federation.hospitals.members import appoint_member
from studies.review.leases import acquire_review_leases
from studies.review.models import ReviewLease
from tests.studies.factories import (
    create_accepted_study,
    create_hospital,
    create_image,
    get_exclusion_reasons,
)
from tests.support import create_api_client
from training.outcomes import BIRADS


@pytest.fixture
def east_hospital(users):
    east_hospital = create_hospital(users)
    appoint_member(hospital=east_hospital, user=users.steward, role="clinician")
    return east_hospital


@pytest.fixture
def study(users, east_hospital):
    return create_accepted_study(users, east_hospital)


def lease_next_image(user, hospital, after_id=0):
    return (
        create_api_client(user)
        .post(f"/api/v1/hospitals/{hospital.pk}/claims/", {"after": after_id})
        .json()
    )


def post_correction(user, image, birads, basis="report"):
    return create_api_client(user).post(
        f"/api/v1/images/{image.pk}/birads/", {"birads": birads, "basis": basis}
    )


def get_current_birads(*images):
    for image in images:
        image.refresh_from_db()
    return [image.get_current_code(BIRADS) for image in images]


def test_queue_contains_only_images_pending_review_in_an_accepted_study(
    users, east_hospital, study
):
    create_image(east_hospital)
    create_image(east_hospital, "bad_scan", "birads_0", birads=0)
    create_image(create_hospital(users, "west"), "bad_scan")
    flagged_image = create_image(east_hospital, "bad_scan")
    assert lease_next_image(users.clinician, east_hospital) == {
        "images": [flagged_image.pk],
        "waiting": 1,
    }
    study.participations.update(accepted_at=None)
    assert lease_next_image(users.clinician, east_hospital) == {"images": [], "waiting": 0}


def test_concurrent_clinicians_never_lease_the_same_image(users, east_hospital, study):
    flagged_ids = [create_image(east_hospital, "bad_scan").pk for _ in range(30)]

    def lease_all_images(user):
        leased_ids = []
        last_id = 0
        while images := acquire_review_leases(
            hospital=east_hospital, clinician=user, after_id=last_id
        ):
            last_id = images[0].pk
            leased_ids.append(last_id)
        connection.close()
        return leased_ids

    with ThreadPoolExecutor() as pool:
        first_ids, second_ids = pool.map(lease_all_images, [users.clinician, users.steward])
    assert sorted(first_ids + second_ids) == flagged_ids


def test_image_is_available_after_its_lease_is_released_or_expires(users, east_hospital, study):
    image = create_image(east_hospital, "bad_scan")
    lease_next_image(users.clinician, east_hospital)
    response = create_api_client(users.steward).post(
        f"/api/v1/images/{image.pk}/review/", {"ground": "other"}
    )
    assert response.json()["detail"] == "clinician is reviewing this image."
    create_api_client(users.clinician).put(
        f"/api/v1/hospitals/{east_hospital.pk}/claims/", {"images": []}
    )
    assert lease_next_image(users.steward, east_hospital)["images"] == [image.pk]
    assert lease_next_image(users.clinician, east_hospital)["images"] == []
    ReviewLease.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert lease_next_image(users.clinician, east_hospital)["images"] == [image.pk]


def test_decision_records_actor_and_reason_applies_to_all_studies_and_can_be_undone(
    users, api, east_hospital, study
):
    image = create_image(east_hospital, "suspected_clips")
    other_study = create_accepted_study(users, east_hospital)
    clinician_api = create_api_client(users.clinician)
    decision = clinician_api.post(
        f"/api/v1/images/{image.pk}/review/", {"ground": "false_alarm"}
    ).json()
    assert (decision["by"], decision["action"], decision["ground"]) == (
        "clinician",
        "keep",
        "false_alarm",
    )
    assert get_exclusion_reasons(study, image) + get_exclusion_reasons(other_study, image) == [
        "",
        "",
    ]
    assert api.post(f"/api/v1/decisions/{decision['id']}/undo/").status_code == 403
    clinician_api.post(f"/api/v1/decisions/{decision['id']}/undo/")
    assert get_exclusion_reasons(study, image) == ["awaiting_suspected_clips"]


def test_correction_without_laterality_applies_to_one_image(users, east_hospital, study):
    images = (
        create_image(east_hospital, patient="a", laterality=""),
        create_image(east_hospital, patient="a", laterality=""),
    )
    post_correction(users.clinician, images[0], 5)
    assert get_current_birads(*images) == [5, 2]


def test_correction_based_on_the_original_requires_viewing_the_original(
    users, east_hospital, study
):
    image = create_image(east_hospital)
    record_audit_event(users.steward, "original.viewed", image)
    assert "too small" in post_correction(users.clinician, image, 4, "original").json()["detail"]
    assert post_correction(users.steward, image, 4, "original").status_code == 201
