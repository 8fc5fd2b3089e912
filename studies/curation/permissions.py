from typing import Any

from django.http import Http404
from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from federation.hospitals.models import Role
from federation.hospitals.permissions import access_hospital
from studies.catalog.models import Image
from studies.core.models import Study
from studies.core.permissions import access_study
from studies.curation.models import Decision
from studies.curation.selection import Selection


def access_study_image(user: User, *, study_id: int, image_id: int) -> tuple[Study, Any]:
    """Return study `study_id` and image `image_id`, with `label` and `exclusion_reason`."""
    study = access_study(user, study_id)
    hospital_ids = list(Image.objects.filter(pk=image_id).values_list("hospital", flat=True))
    images = Selection(study).get_images(hospital_ids).select_related("hospital")
    return study, get_object_or_404(images, pk=image_id)


def access_decision(user: User, pk: int) -> Decision:
    """Return decision `pk` if `user` may undo it.

    A decision with a study requires a coordinator of that study. Any other decision requires a
    clinician of the hospital that owns the images.
    """
    decision = get_object_or_404(Decision, pk=pk)
    if decision.study_id:
        access_study(user, decision.study_id, write=True)
        return decision
    hospital_id = decision.decision_images.values_list("image__hospital", flat=True).first()
    if hospital_id is None:
        raise Http404
    access_hospital(user, hospital_id, role=Role.CLINICIAN)
    return decision
