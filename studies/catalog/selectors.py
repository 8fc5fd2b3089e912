"""Queries that load hospitals with their inventory and their latest index job."""

from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery, prefetch_related_objects

from federation.hospitals.models import Hospital
from federation.jobs.models import Job
from federation.protocol import JobType
from studies.catalog.models import Inventory


@dataclass(frozen=True)
class HospitalOverview:
    hospital: Hospital
    inventory: Inventory | None
    index_job: Job | None


def get_hospital_overviews(hospitals: QuerySet[Hospital]) -> list[HospitalOverview]:
    index_jobs = Job.objects.filter(hospital=OuterRef("pk"), kind=JobType.INDEX)
    latest_job_id = Subquery(index_jobs.order_by("-created_at").values("pk")[:1])
    rows = list(hospitals.annotate(index_job_id=latest_job_id))
    jobs = Job.objects.select_related("hospital").in_bulk([row.index_job_id for row in rows])
    # Inventories are read after the jobs, so that a completed job always has its counts.
    prefetch_related_objects(rows, "inventory")
    return [
        HospitalOverview(row, getattr(row, "inventory", None), jobs.get(row.index_job_id))
        for row in rows
    ]


def get_hospital_overview(hospital: Hospital) -> HospitalOverview:
    return get_hospital_overviews(Hospital.objects.filter(pk=hospital.pk))[0]
