import pytest
from django.db import IntegrityError

from federation.audit.models import AuditRecord, EgressRecord
from federation.hospitals.members import appoint_member
from preprocessing.reasons import Reason
from studies.review.services import review_image
from tests.studies import factories
from tests.support import create_api_client


@pytest.fixture
def reviewed_image(users):
    east = factories.create_hospital(users)
    factories.create_accepted_study(users, east)
    appoint_member(hospital=east, user=users.steward, role="steward")
    image = factories.create_image(east, Reason.BAD_SCAN)
    review_image(image=image, reason="bad_scan", actor=users.clinician)
    return image


def get_audit_actions(user, **query):
    return {
        record["action"]
        for record in create_api_client(user).get("/api/v1/audit/", query).json()["results"]
    }


@pytest.mark.parametrize("model", [AuditRecord, EgressRecord])
def test_audit_tables_reject_update_and_delete(reviewed_image, model):
    reviewed_image.hospital.egress_records.create(kind="index", description="Counts", size=1)
    for modify_rows in (lambda: model.objects.update(study=9), model.objects.all().delete):
        with pytest.raises(IntegrityError, match="append-only"):
            modify_rows()


def test_audit_records_are_scoped_by_role(reviewed_image, users):
    assert get_audit_actions(users.other_coordinator) == set()
    assert {"study.created", "hospital.joined"} <= get_audit_actions(users.coordinator)
    assert "decision.made" in get_audit_actions(users.steward) - get_audit_actions(
        users.coordinator
    )
    assert "study.created" not in get_audit_actions(users.steward)


def test_audit_search_filters_by_actor_pseudonym_and_date(reviewed_image, users):
    assert get_audit_actions(users.steward, q=f"CLINICIAN {reviewed_image.pseudonym}") == {
        "decision.made"
    }
    assert get_audit_actions(users.steward, until="2020-01-01") == set()
    assert (
        create_api_client(users.steward).get("/api/v1/audit/", {"since": "soon"}).status_code == 400
    )
