from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from federation.protocol import JobType
from studies.core.permissions import access_study
from studies.registry.models import ModelJob, ModelVersion
from studies.review.permissions import access_review_queue


def access_version(user: User, pk: int, *, write: bool = False) -> ModelVersion:
    version = get_object_or_404(ModelVersion, pk=pk, study__members__user=user)
    version.study = access_study(user, version.study_id, write=write)
    return version


def access_inference(user: User, pk: int) -> ModelJob:
    """Return inference `pk`, provided that `user` is a clinician of its hospital."""
    model_job = get_object_or_404(ModelJob, pk=pk, job__kind=JobType.INFER)
    access_review_queue(user, model_job.hospital_id)
    return model_job
