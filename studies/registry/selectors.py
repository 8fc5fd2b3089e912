from django.db.models import QuerySet

from federation.hospitals.models import Hospital
from federation.protocol import JobType
from studies.registry.models import ModelJob, ModelVersion
from studies.review.selectors import get_accepted_studies


def get_usable_versions(hospital: Hospital) -> QuerySet[ModelVersion]:
    """Return the models of the studies that `hospital` has accepted."""
    return ModelVersion.objects.filter(study__in=get_accepted_studies(hospital)).select_related(
        "study"
    )


def get_evaluations(version: ModelVersion) -> QuerySet[ModelJob]:
    evaluations = version.model_jobs.filter(job__kind=JobType.TEST)
    return evaluations.select_related("job__hospital", "hospital")


def get_inferences(hospital: Hospital) -> QuerySet[ModelJob]:
    """Return the inferences at `hospital`, with their large `result` deferred."""
    inferences = ModelJob.objects.filter(hospital=hospital, job__kind=JobType.INFER)
    return inferences.select_related("job__hospital", "version", "requested_by").defer("result")
