"""The egress log records everything that a hospital sends, including what the hub rejects."""

from federation import protocol
from federation.audit.models import EgressRecord
from federation.egress_descriptions import describe_message
from federation.hospitals.models import Hospital
from federation.jobs.models import Job


def record_egress(
    hospital: Hospital, message: protocol.Message | None, byte_count: int, job: Job | None
) -> None:
    """Record that `hospital` sent `message`, or uploaded a file if `message` is `None`."""
    kind, description = describe_message(message)
    job_fields = {"job": job.pk, "study": job.study, "run": job.run} if job else {}
    EgressRecord.objects.create(
        hospital=hospital, kind=kind, description=description, size=byte_count, **job_fields
    )
