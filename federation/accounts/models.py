from functools import cached_property

from django.contrib.auth.models import AbstractUser
from django.db import models


class User(AbstractUser):
    """An account. Study and hospital permissions are stored on its membership rows."""

    is_coordinator = models.BooleanField(
        default=False, help_text="May register hospitals and create studies."
    )

    @property
    def can_coordinate(self) -> bool:
        return self.is_coordinator or self.is_superuser

    @cached_property
    def clinician_hospital_id(self) -> int | None:
        """Return the id of the hospital at which this user is a clinician, or `None`."""
        return (
            self.hospital_roles.filter(role="clinician").values_list("hospital", flat=True).first()
        )


class Invitation(models.Model):
    """A single-use link that grants a role. The row is deleted on acceptance."""

    invitation_type = models.CharField(max_length=30, help_text='Such as "hospital.steward".')
    subject_id = models.PositiveBigIntegerField(help_text="Of the hospital or the study.")
    email = models.EmailField(blank=True)
    invited_by = models.ForeignKey(
        User, null=True, on_delete=models.CASCADE, related_name="+", help_text="Or an enrolment."
    )
    token_digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["pk"]

    @property
    def role(self) -> str:
        return self.invitation_type.partition(".")[2]
