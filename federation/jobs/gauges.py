"""Prometheus gauges for hospitals and jobs."""

from collections import Counter

from django.db.models import Count, Min
from django.utils import timezone

from federation.hospitals.models import ConnectionStatus, Hospital
from federation.jobs.models import OPEN_STATES, Job
from federation.runtime.gauges import Gauge


def _count_hospitals_by_status() -> dict[str, float]:
    counts = Counter(hospital.connection_status for hospital in Hospital.objects.all())
    return {status.value: counts[status] for status in ConnectionStatus}


def _count_open_jobs_by_state() -> dict[str, float]:
    counts = Job.objects.filter(state__in=OPEN_STATES).values_list("state").annotate(Count("pk"))
    return dict.fromkeys(map(str, OPEN_STATES), 0) | dict(counts)


def _compute_oldest_job_ages() -> dict[str, float]:
    open_jobs = Job.objects.filter(state__in=OPEN_STATES)
    rows = open_jobs.values_list("hospital__name").annotate(Min("created_at"))
    now = timezone.now()
    return {name: (now - created_at).total_seconds() for name, created_at in rows}


GAUGES = [
    Gauge(
        name="hospitals",
        help="Hospitals by the state of their worker.",
        label="presence",
        read_values=_count_hospitals_by_status,
    ),
    Gauge(
        name="open_jobs",
        help="Jobs that have not ended.",
        label="state",
        read_values=_count_open_jobs_by_state,
    ),
    Gauge(
        name="oldest_open_job_seconds",
        help="The age of each hospital's oldest.",
        label="hospital",
        read_values=_compute_oldest_job_ages,
    ),
]
