"""Timeouts after a backward step of the hub's clock."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from federation.jobs.attempts import LEASE_DURATION
from federation.runtime.clock import ClockMonitor
from studies.catalog.indexing import get_latest_index_job, request_index


@pytest.fixture
def set_clock(monkeypatch):
    """Return a function that sets the hub's clock to `offset` from the real time."""
    get_real_time, get_real_datetime = time.time, timezone.now

    def set_offset(offset):
        monkeypatch.setattr(time, "time", lambda: get_real_time() + offset.total_seconds())
        monkeypatch.setattr(timezone, "now", lambda: get_real_datetime() + offset)

    return set_offset


def test_stopped_worker_is_offline_and_running_worker_reconnects(federation, set_clock):
    east_worker = federation.add_hospital()
    east_worker.send_heartbeat()
    set_clock(timedelta(hours=-1))
    assert east_worker.hospital.connection_status == "offline"
    east_worker.send_heartbeat()
    assert east_worker.hospital.connection_status == "online"


def test_lease_expires_and_new_jobs_sort_last(federation, set_clock):
    east_worker = federation.add_hospital()
    east_worker.send_heartbeat(starting=True)
    attempt = east_worker.create_attempt()
    attempt.claim_job()
    monitor = ClockMonitor()
    monitor.check_clock()
    set_clock(timedelta(hours=-1))
    monitor.check_clock()
    set_clock(timedelta(hours=-1) + LEASE_DURATION)
    assert [notification.job for notification in east_worker.send_heartbeat().notifications] == [
        attempt.job_id
    ]
    assert request_index(hospital=east_worker.hospital) == get_latest_index_job(
        east_worker.hospital
    )
