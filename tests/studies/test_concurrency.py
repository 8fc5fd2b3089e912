"""Interleavings of an index, decisions, freezes and reads. These also run on PostgreSQL."""

import threading
from contextlib import suppress

import pytest
from django.db import connection, transaction

from federation.accounts.models import User
from federation.hospitals.members import appoint_member
from federation.runtime.locks import LockOrderError, acquire_locks
from federation.web.cache import _cache
from studies.catalog.signals import image_records_replaced
from studies.curation.decisions import record_decision, undo_decision
from studies.curation.models import Decision
from studies.curation.rules import update_rules
from studies.curation.selection import Selection
from studies.review.services import review_image
from tests.harness.concurrency import (
    WAIT_TIMEOUT_SECONDS,
    count_lock_waiters,
    hold_transaction,
    start_thread,
)
from tests.harness.waiting import wait_until
from tests.support import create_api_client


@pytest.fixture
def east_worker(federation, users):
    worker = federation.add_hospital()
    appoint_member(hospital=worker.hospital, user=users.clinician, role="clinician")
    return worker


@pytest.fixture
def study(federation, east_worker):
    return federation.create_study(east_worker)


def exclude_image(study, image):
    images = study.participations.get().hospital.images.filter(pk=image.pk)
    actor = User.objects.get(username="coordinator")
    return record_decision(
        images=images, study=study, actor=actor, action="exclude", reason="other"
    )


@pytest.mark.parametrize("action", ["review", "exclude", "undo"])
def test_decision_during_index_does_not_deadlock(users, east_worker, study, action):
    image = Selection(study).included_images.first()
    earlier_decision = review_image(image=image, reason="other", actor=users.clinician)
    decide = {
        "review": lambda: review_image(image=image, reason="other", actor=users.clinician),
        "exclude": lambda: exclude_image(study, image),
        "undo": lambda: undo_decision(decision=earlier_decision, actor=users.clinician),
    }[action]
    has_written_images, may_commit = threading.Event(), threading.Event()

    def block_indexing_before_commit(**kwargs):
        has_written_images.set()
        assert may_commit.wait(WAIT_TIMEOUT_SECONDS)

    inventory = east_worker.hospital.inventory
    inventory.records_digest = ""
    inventory.save()
    image_records_replaced.connect(block_indexing_before_commit)
    try:
        index_future = start_thread(east_worker.index_images)
        assert has_written_images.wait(WAIT_TIMEOUT_SECONDS)
        has_written_images.clear()
        decision_future = start_thread(decide)
        if connection.vendor == "postgresql":
            wait_until(count_lock_waiters)
        may_commit.set()
        decision_future.result(WAIT_TIMEOUT_SECONDS)
        index_future.result(WAIT_TIMEOUT_SECONDS)
    finally:
        may_commit.set()
        image_records_replaced.disconnect(block_indexing_before_commit)
    assert not has_written_images.is_set(), "The index was rolled back and stored again."
    assert east_worker.hospital.inventory.records_digest
    active_count = Decision.objects.filter(undone_at=None).count()
    assert active_count == (0 if action == "undo" else 2)


def test_stale_counts_are_served_during_freeze(federation, users, study, client):
    client.force_login(users.coordinator)
    api = create_api_client(users.coordinator)
    exclude_image(study, Selection(study).included_images.first())
    api_paths = [
        f"/api/v1/studies/{study.pk}/{name}/"
        for name in ("curation", "review", "images", "harmonisation")
    ]
    with hold_transaction(lambda: federation.freeze_dataset(study)):
        # The freeze has cached its own counts in this process.
        _cache.clear()
        bodies_during_freeze = [api.get(path).json() for path in api_paths]
        assert client.get(f"/studies/{study.pk}/curate/").status_code == 200
    _cache.clear()
    study.statistics_cache.all().delete()
    assert bodies_during_freeze == [api.get(path).json() for path in api_paths]
    assert study.datasets.count() == 1


def test_freeze_counts_agree_with_cached_counts(users, study):
    update_rules(study=study, actor=users.coordinator, min_images=0)
    exclude_image(study, Selection(study).included_images.first())
    with transaction.atomic():
        uncached_counts = Selection(study).hospital_counts
    _cache.clear()
    assert uncached_counts == Selection(study).hospital_counts


def test_lock_inversion_raises_without_concurrency(users, settings):
    settings.RAISE_ON_LOCK_INVERSION = True
    with transaction.atomic():
        acquire_locks(studies=[1], hospitals=[3, 2])
        acquire_locks(studies=[1], hospitals=[2, 4])
        for inverted_locks in ({"studies": [2]}, {"hospitals": [1]}, {"users": [1]}):
            with pytest.raises(LockOrderError):
                acquire_locks(**inverted_locks)
        with suppress(ZeroDivisionError), transaction.atomic():
            acquire_locks(scheduler=True)
            raise ZeroDivisionError
        acquire_locks(hospitals=[5])
    with transaction.atomic():
        acquire_locks(users=[1])
