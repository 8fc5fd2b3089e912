from django.conf import settings
from django.db import models

from studies.catalog.models import Image


class ReviewLease(models.Model):
    """An expiring lock on `image`, held while `clinician` has it open or on a worklist."""

    image = models.OneToOneField(Image, on_delete=models.CASCADE, related_name="review_lease")
    clinician = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+"
    )
    expires_at = models.DateTimeField()
    # The result of `compute_fingerprints` when the lease was acquired.
    fingerprint = models.CharField(max_length=32, blank=True)
