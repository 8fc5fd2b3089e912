from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from federation.hospitals.models import Hospital, Role
from federation.hospitals.permissions import access_hospital
from studies.catalog.models import Image


def access_review_queue(user: User, hospital_id: int) -> Hospital:
    """Return hospital `hospital_id`, provided that `user` is one of its clinicians."""
    return access_hospital(user, hospital_id, role=Role.CLINICIAN)


def access_image(user: User, pk: int) -> Image:
    """Return image `pk`, provided that `user` is a clinician of the image's hospital."""
    image = get_object_or_404(Image, pk=pk, is_present=True)
    image.hospital = access_review_queue(user, image.hospital_id)
    return image
