"""A steward accepts only the terms that were shown."""

import re

import pytest
from django.test import Client

from federation.hospitals.members import appoint_member
from federation.hospitals.services import register_hospital
from studies.core.services import create_study, set_study_hospitals
from tests.support import create_api_client


@pytest.fixture
def participation(users):
    """Return a test-only participation of the hospital of `users.steward`, pending acceptance."""
    east, north = (
        register_hospital(name=name, actor=users.coordinator).hospital for name in ("east", "north")
    )
    appoint_member(hospital=east, user=users.steward, role="steward")
    study = create_study(
        name="Study", hospitals={east: True, north: False}, actor=users.coordinator
    )
    return study.participations.get(hospital=east)


def change_offer(participation, test_only):
    """Set `test_only` on `participation`, or remove its hospital if `test_only` is `None`."""
    study = participation.study
    hospitals = {study.participations.get(hospital__name="north").hospital: False}
    if test_only is not None:
        hospitals[participation.hospital] = test_only
    set_study_hospitals(study=study, hospitals=hospitals, actor=study.created_by)


def get_accept_path(participation):
    return f"/hospitals/{participation.hospital_id}/studies/{participation.study_id}/accept/"


def is_accepted(participation):
    return bool(participation.hospital.participations.get().accepted_at)


def test_stale_page_does_not_accept_training(users, participation):
    browser = Client(SERVER_NAME="localhost")
    browser.force_login(users.steward)

    def submit_page(page):
        terms = re.search(r'name="terms" value="(\w+)"', page.text)[1]
        return browser.post(get_accept_path(participation), {"terms": terms}, follow=True)

    stale_page = browser.get(participation.hospital.get_absolute_url())
    change_offer(participation, False)
    current_page = submit_page(stale_page)
    assert "have changed since you read them" in current_page.text
    assert not is_accepted(participation)
    submit_page(current_page)
    assert is_accepted(participation)


def test_rest_accepts_only_the_current_terms(users, participation):
    api = create_api_client(users.steward)
    offers_path = f"/api/v1/hospitals/{participation.hospital_id}/studies/"
    accept_path = f"/api/v1{get_accept_path(participation)}"
    (stale_offer,) = api.get(offers_path).json()["results"]
    change_offer(participation, False)
    assert api.post(accept_path, {"terms": stale_offer["terms"]}).status_code == 409
    (offer,) = api.get(offers_path).json()["results"]
    assert (stale_offer["test_only"], offer["test_only"]) == (True, False)
    assert api.post(accept_path, {"terms": offer["terms"]}).json()["accepted_at"]
    assert api.post(accept_path).status_code == 200


@pytest.mark.parametrize(
    ("offers", "expected_status"),
    [([], 200), ([False, True], 200), ([False], 409), ([None, False], 409)],
    ids=["unchanged", "changed back", "widened", "removed and added"],
)
def test_request_without_terms_is_rejected_only_after_terms_widen(
    users, participation, offers, expected_status
):
    for test_only in offers:
        change_offer(participation, test_only)
    response = create_api_client(users.steward).post(f"/api/v1{get_accept_path(participation)}")
    assert response.status_code == expected_status
    assert is_accepted(participation) == (expected_status == 200)
