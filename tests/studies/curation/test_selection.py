import csv
import io
from xml.etree import ElementTree

import pytest
from django.test import Client

from studies.curation.selection import Selection
from tests.studies.factories import (
    create_accepted_study,
    create_hospital,
    create_image,
    get_exclusion_reasons,
)
from tests.support import create_api_client, list_study_images


@pytest.fixture
def east_hospital(users):
    return create_hospital(users)


@pytest.fixture
def study(users, east_hospital):
    return create_accepted_study(users, east_hospital)


@pytest.fixture
def patch_rules(api, study):
    return lambda **rules: api.patch(f"/api/v1/studies/{study.pk}/rules/", rules)


@pytest.fixture
def post_decision(api, study):
    def send_request(action, reason, *selected_images):
        body = {
            "action": action,
            "ground": reason,
            "images": [image.pk for image in selected_images],
        }
        return api.post(f"/api/v1/studies/{study.pk}/decisions/", body)

    return send_request


def post_review(users, image, reason):
    return create_api_client(users.clinician).post(
        f"/api/v1/images/{image.pk}/review/", {"ground": reason}
    )


def test_default_rules_exclude_implants_and_birads_0_and_6(federation, api):
    study = federation.create_study(federation.add_hospital())
    for reason in ("implant", "birads_0", "birads_6"):
        assert {image["status"] for image in list_study_images(api, study, reason=reason)} == {
            "excluded"
        }
    assert {image["birads"] for image in list_study_images(api, study, status="ok")} <= {
        1,
        2,
        3,
        4,
        5,
    }
    (counts,) = api.get(f"/api/v1/studies/{study.pk}/curation/").json()
    assert sum(counts["included"].values()) == len(list_study_images(api, study, status="ok"))
    assert sum(sum(counts[key].values()) for key in ("included", "flagged", "excluded")) == 48


def test_implant_excludes_patient_after_its_image_is_withdrawn(east_hospital, study, patch_rules):
    implant_image, later_image = (
        create_image(east_hospital, "implant", patient="a"),
        create_image(east_hospital, patient="a", exam="later"),
    )
    assert get_exclusion_reasons(
        study, implant_image, later_image, create_image(east_hospital)
    ) == [
        "implant",
        "patient_implant",
        "",
    ]
    east_hospital.images.filter(pk=implant_image.pk).update(is_present=False)
    assert get_exclusion_reasons(study, later_image) == ["patient_implant"]
    patch_rules(implant="keep")
    assert get_exclusion_reasons(study, later_image) == [""]


def test_suspected_implant_excludes_patient_once_confirmed(
    users, east_hospital, study, patch_rules
):
    patient_images = (
        create_image(east_hospital, "suspected_implant", patient="a"),
        create_image(east_hospital, patient="a"),
    )
    assert get_exclusion_reasons(study, *patient_images) == ["awaiting_suspected_implant", ""]
    patch_rules(suspected_implant="exclude")
    assert get_exclusion_reasons(study, *patient_images) == ["suspected_implant", "patient_implant"]
    post_review(users, patient_images[0], "false_alarm")
    assert get_exclusion_reasons(study, *patient_images) == ["", ""]
    post_review(users, patient_images[0], "implant")
    assert get_exclusion_reasons(study, *patient_images) == ["clinician_implant", "patient_implant"]


def test_kept_birads_0_and_6_are_remapped_to_3_and_5(east_hospital, study, patch_rules):
    create_image(east_hospital, "birads_0", birads=0)
    create_image(east_hospital, "birads_6", birads=6)
    patch_rules(birads_0="keep", birads_6="keep")
    assert list(Selection(study).included_images.values_list("label", flat=True)) == [3, 5]


def test_minimum_standard_excludes_by_resolution_view_and_image_count(
    east_hospital, study, patch_rules
):
    study_images = (
        create_image(east_hospital, rows=900, columns=700),
        create_image(east_hospital, view_position="MLO"),
        create_image(east_hospital, view_position=""),
        create_image(east_hospital),
    )
    patch_rules(min_pixels=1000, views="stated")
    assert get_exclusion_reasons(study, *study_images) == ["low_resolution", "", "other_view", ""]
    patch_rules(min_images=3)
    assert get_exclusion_reasons(study, *study_images) == [
        "low_resolution",
        "small_hospital",
        "other_view",
        "small_hospital",
    ]


def test_invalid_rule_returns_400_and_saves_nothing(api, study, patch_rules):
    assert patch_rules(implant="review", min_pixels=1).status_code == 400
    assert patch_rules(implants="keep").status_code == 400
    assert api.get(f"/api/v1/studies/{study.pk}/rules/").json()["min_pixels"] == 256


def test_coordinator_decisions_apply_to_one_study_and_undo_in_reverse_order(
    users, api, east_hospital, study, post_decision
):
    image, other_study = (
        create_image(east_hospital, "bad_scan"),
        create_accepted_study(users, east_hospital),
    )
    keep_decision = post_decision("keep", "acceptable", image).json()
    exclude_decision = post_decision("exclude", "other", image).json()
    assert get_exclusion_reasons(study, image) + get_exclusion_reasons(other_study, image) == [
        "coordinator_other",
        "awaiting_bad_scan",
    ]
    api.post(f"/api/v1/decisions/{exclude_decision['id']}/undo/")
    assert get_exclusion_reasons(study, image) == [""]
    undone = api.post(f"/api/v1/decisions/{keep_decision['id']}/undo/").json()
    assert (undone["undone_by"], get_exclusion_reasons(study, image)) == (
        "coordinator",
        ["awaiting_bad_scan"],
    )
    assert api.post(f"/api/v1/decisions/{keep_decision['id']}/undo/").status_code == 409


def test_restore_does_not_override_unusable_reasons_or_clinician_exclusions(
    users, east_hospital, study, post_decision
):
    study_images = (
        create_image(east_hospital, "duplicate"),
        create_image(east_hospital, "unlabelled", birads=None),
        create_image(east_hospital, "bad_scan"),
    )
    post_review(users, study_images[2], "bad_scan")
    post_decision("keep", "acceptable", *study_images)
    assert get_exclusion_reasons(study, *study_images) == [
        "duplicate",
        "unlabelled",
        "clinician_bad_scan",
    ]
    post_decision("review", "other", study_images[2])
    assert get_exclusion_reasons(study, study_images[2]) == ["sent_to_review"]
    post_review(users, study_images[2], "acceptable")
    assert get_exclusion_reasons(study, study_images[2]) == [""]


def test_decision_requires_valid_reason_and_images_of_the_study(
    users, east_hospital, study, post_decision
):
    assert post_decision("exclude", "false_alarm", create_image(east_hospital)).status_code == 409
    assert (
        post_decision("exclude", "other", create_image(create_hospital(users, "west"))).status_code
        == 404
    )
    assert post_decision("exclude", "other").status_code == 409


def test_bulk_decision_applies_to_all_images_matching_the_filters(users, api, east_hospital, study):
    acme_images = [
        create_image(east_hospital, scanner_make="Acme", scanner_model="Old") for _ in range(3)
    ]
    no_scanner_image = create_image(east_hospital)
    study.patient_splits.create(
        hospital=east_hospital, patient=no_scanner_image.patient, split="test", fold_bucket=0
    )
    for query in ({"scanner": "Not stated"}, {"split": "test"}):
        assert [image["id"] for image in list_study_images(api, study, **query)] == [
            no_scanner_image.pk
        ]

    client = Client()
    client.force_login(users.coordinator)
    form = {"action": "exclude", "ground": "other", "everything": "on"}
    client.post(f"/studies/{study.pk}/images/decide/?scanner=Nonesuch", form)
    assert not study.decisions.exists()
    client.post(f"/studies/{study.pk}/images/decide/?scanner=Acme+Old", form)
    assert get_exclusion_reasons(study, *acme_images, no_scanner_image) == [
        "coordinator_other",
        "coordinator_other",
        "coordinator_other",
        "",
    ]


def test_invalid_image_filter_returns_400(api, study):
    response = api.get(f"/api/v1/studies/{study.pk}/images/", {"birads": "9"})
    assert (response.status_code, list(response.json())) == (400, ["birads", "detail", "problems"])


def test_flow_downloads_sum_counts_and_escape_hospital_names(users):
    east_hospital, west = create_hospital(users), create_hospital(users, "=1+1 <b>")
    study = create_accepted_study(users, east_hospital, west)
    create_image(east_hospital)
    create_image(east_hospital, "implant", "bad_scan")
    create_image(west, birads=5)
    create_image(west, "bad_scan")
    client = Client()
    client.force_login(users.coordinator)

    def download_text(name):
        return client.get(f"/studies/{study.pk}/curate/{name}").content.decode("utf-8-sig")

    assert list(csv.reader(io.StringIO(download_text("flow.csv")))) == [
        ["Stage", "Reason", "'=1+1 <b>", "east", "All"],
        ["All images", "", "2", "2", "4"],
        ["Excluded by the study's rules", "Implant", "0", "1", "1"],
        ["Awaiting review", "Bad scan", "1", "0", "1"],
        ["Included", "", "1", "1", "2"],
    ]
    assert download_text("birads.csv").splitlines()[2:] == ["east,0,1,0,0,0,1", "All,0,1,0,0,1,2"]
    svg_text = " ".join(
        "".join(ElementTree.fromstring(download_text("flow.svg")).itertext()).split()
    )
    assert "Implant 1 east: 1" in svg_text
    assert "=1+1 <b>: 2" in svg_text
