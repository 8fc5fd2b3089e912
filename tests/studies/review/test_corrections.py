"""A correction covers the displayed images, and a later conflict queues them for review."""

import re
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from studies.catalog.models import Image
from studies.catalog.reasons import encode_reasons
from studies.catalog.revisions import bump_revisions
from studies.catalog.signals import image_records_replaced
from studies.curation.models import Decision
from studies.curation.selection import Selection
from studies.review.selectors import get_pending_images
from tests.studies.factories import create_accepted_study, create_hospital, create_image
from tests.support import create_api_client

DISPUTED = "label_disputed"


class Scenario:
    """One hospital, its study and its clinician."""

    def __init__(self, users):
        self.hospital = create_hospital(users)
        self.study = create_accepted_study(users, self.hospital)
        self.client = create_api_client(users.clinician)

    def create_breast(self, birads, views=("CC", "MLO"), **fields):
        fields = {"patient": "a", "has_exam_id": True} | fields
        return [
            create_image(self.hospital, birads=birads, view_position=view, **fields)
            for view in views
        ]

    def reindex_images(self, *images, **fields):
        Image.objects.filter(pk__in=[image.pk for image in images]).update(**fields)
        image_records_replaced.send(sender=Image, hospital=self.hospital)
        bump_revisions([self.hospital.pk])

    def post_correction(self, image, birads, **fields):
        body = {"birads": birads, "basis": "report", **fields}
        return self.client.post(f"/api/v1/images/{image.pk}/birads/", body)

    def post_keep_decision(self, image, **fields):
        body = {"ground": "acceptable", **fields}
        return self.client.post(f"/api/v1/images/{image.pk}/review/", body)

    def undo_decision(self, response):
        self.client.post(f"/api/v1/decisions/{response.json()['id']}/undo/")

    def get_labels(self, image):
        return self.client.get(f"/api/v1/images/{image.pk}/label/").json()

    def get_states(self, *images):
        """Return the label with which each of `images` would be frozen, or its exclusion reason."""
        rows = Selection(self.study).images.values_list("pk", "exclusion_reason", "label")
        state_by_id = {pk: reason or label for pk, reason, label in rows}
        return [state_by_id[image.pk] for image in images]


@pytest.fixture
def scenario(users):
    return Scenario(users)


def test_correction_covers_one_breast_in_one_exam_until_it_is_undone(scenario):
    images = scenario.create_breast(2, views=("CC", "CC", "MLO"))
    images += scenario.create_breast(2, ["CC"], laterality="R")
    images += scenario.create_breast(2, ["CC"], exam="earlier")
    response = scenario.post_correction(images[0], 4)
    assert scenario.get_states(*images) == [4, 4, 4, 2, 2]
    scenario.undo_decision(response)
    assert scenario.get_states(*images) == [2] * 5


@pytest.mark.parametrize(
    "fields",
    [
        {"laterality": "R"},
        {"patient": "b", "exam": "b"},
        {"exam": "later"},
        {"codes": {"birads": 5}},
        {
            "codes": {"birads": None},
            "label_reason_bits": {"birads": encode_reasons(["unlabelled"])},
        },
        {"label_reason_bits": {"birads": encode_reasons(["label_conflict"])}},
    ],
    ids=["side", "patient", "exam", "label", "no_label", "conflict"],
)
def test_changed_record_requires_review_and_correction_does_not_propagate(scenario, fields):
    changed, unchanged = scenario.create_breast(2)
    others = scenario.create_breast(5, laterality="R")
    others += scenario.create_breast(5, patient="b") + scenario.create_breast(5, exam="later")
    original_fields = {name: getattr(changed, name) for name in fields}
    scenario.post_correction(changed, 1)

    scenario.reindex_images(changed, **fields)
    assert scenario.get_states(changed, unchanged, *others) == [DISPUTED, 1] + [5] * 6
    assert list(get_pending_images(scenario.hospital)) == [changed]
    assert Selection(scenario.study).hospital_counts[0].flagged_counts == {DISPUTED: 1}

    scenario.reindex_images(changed, **original_fields)
    assert scenario.get_states(changed) == [1]


@pytest.mark.parametrize("fields", [{"codes": {"birads": 4}}, {"exam": "renamed"}])
def test_table_that_agrees_or_renames_the_exam_causes_no_dispute(scenario, fields):
    images = scenario.create_breast(2)
    scenario.post_correction(images[0], 4)
    scenario.reindex_images(*images, **fields)
    assert scenario.get_states(*images) == [4, 4]


def test_new_view_is_not_covered_and_is_reviewed_if_it_disagrees(scenario):
    (first,) = scenario.create_breast(2, ["CC"])
    response = scenario.post_correction(first, 4)
    new_images = scenario.create_breast(2, ["MLO"]) + scenario.create_breast(4, ["MLO"])
    scenario.reindex_images()
    assert scenario.get_states(*new_images) == [DISPUTED, 4]
    scenario.undo_decision(response)
    assert scenario.get_states(*new_images) == [2, 4]


def test_view_with_another_label_is_reviewed_instead_of_overwritten(scenario):
    images = scenario.create_breast(2, ["CC"]) + scenario.create_breast(5, ["MLO"])
    scenario.post_correction(images[0], 1)
    assert scenario.get_states(*images) == [1, DISPUTED]
    scenario.post_keep_decision(images[1])
    assert scenario.get_states(*images) == [1, 5]


def test_correction_without_exam_ids_does_not_apply_to_another_exam(scenario):
    right = [scenario.create_breast(code, laterality="R", has_exam_id=False) for code in (1, 4)]
    left = scenario.create_breast(1, views=("CC", "MLO") * 2, has_exam_id=False)
    scenario.post_correction(right[0][0], 2)
    scenario.post_correction(left[0], 3)
    assert scenario.get_states(*right[0], *right[1]) == [2, 2, 4, 4]
    assert scenario.get_states(*left) == [3, DISPUTED, DISPUTED, DISPUTED]
    scenario.post_correction(left[1], 3)
    scenario.post_keep_decision(left[2])
    assert scenario.get_states(*left) == [3, 3, 1, DISPUTED]


def test_only_a_clinician_resolves_a_dispute_and_can_undo_that(scenario, api):
    (image,) = scenario.create_breast(2, ["CC"])
    scenario.post_correction(image, 1)
    scenario.post_keep_decision(image)
    scenario.reindex_images(image, codes={"birads": 5})
    restoration = {"images": [image.pk], "action": "keep", "ground": "acceptable"}
    url = f"/api/v1/studies/{scenario.study.pk}/decisions/"
    assert api.post(url, restoration, format="json").status_code == 201
    assert scenario.get_states(image) == [DISPUTED]

    response = scenario.post_keep_decision(image)
    assert scenario.get_states(image) == [5]
    scenario.undo_decision(response)
    assert scenario.get_states(image) == [DISPUTED]
    scenario.post_correction(image, 1)
    scenario.reindex_images()
    assert scenario.get_states(image) == [1]


@pytest.mark.parametrize("source", ["page", "rest", "claim"])
def test_correction_with_a_stale_fingerprint_is_rejected(scenario, users, client, source):
    image = create_image(scenario.hospital, "bad_scan", patient="a")
    (other,) = scenario.create_breast(5, ["MLO"], laterality="R")
    claims_url = f"/api/v1/hospitals/{scenario.hospital.pk}/claims/"

    def show_image():
        if source == "page":
            client.force_login(users.clinician)
            html = client.get(f"/images/{image.pk}/case/").text
            return {"fingerprint": re.search(r'data-fingerprint="(\w+)"', html)[1]}
        if source == "rest":
            return {"fingerprint": scenario.get_labels(image)["fingerprint"]}
        scenario.client.post(claims_url)
        return {}

    fields = show_image()
    scenario.reindex_images(other, laterality="L")
    if source == "claim":
        scenario.client.put(claims_url, {"images": [image.pk]})
    assert scenario.post_correction(image, 1, **fields).status_code == 409
    assert not Decision.objects.exists()
    fields = show_image()
    assert [scenario.post_correction(image, code, **fields).status_code for code in (1, 3)] == [
        201,
        201,
    ]


def test_keeping_an_image_does_not_accept_a_label_that_was_not_shown(scenario):
    (image,) = scenario.create_breast(2, ["CC"])
    scenario.post_correction(image, 1)
    fingerprint = scenario.get_labels(image)["fingerprint"]
    scenario.reindex_images(image, codes={"birads": 5})
    scenario.post_keep_decision(image, fingerprint=fingerprint)
    assert scenario.get_labels(image)["labels"] == [
        {"outcome": "birads", "value": "5", "disputed": True, "images": [image.pk]}
    ]


def test_migration_preserves_corrections_unless_they_have_propagated(scenario, users):
    def store_correction(images):
        decision = Decision.objects.create(
            by=users.clinician, action="correct", outcome_name="birads", code=1, image_count=2
        )
        for image in images:
            decision.decision_images.create(image=image)

    intact = scenario.create_breast(2) + scenario.create_breast(3, ["CC"])
    store_correction(intact[:2])
    split = scenario.create_breast(2, ["CC"], patient="b")
    split += scenario.create_breast(5, patient="b", laterality="R")
    store_correction(split[:2])
    Image.objects.update(corrected_codes={"birads": 1})

    migration = import_module("studies.curation.migrations.0004_labelling")
    schema_editor = SimpleNamespace(connection=connection, execute=lambda sql: None)
    migration.record_existing_corrections(apps, schema_editor)
    expected = [1, 1, 1, DISPUTED, DISPUTED, 5]
    assert scenario.get_states(*intact, *split) == expected
    scenario.reindex_images()
    assert scenario.get_states(*intact, *split) == expected
