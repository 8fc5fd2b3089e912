from django.conf import settings
from django.db import models
from django.utils import timezone


class EmailNotification(models.Model):
    """An email to one user. The row is retained after delivery, so its `event` is not resent."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    event = models.CharField(max_length=100, help_text="A person hears of each only once.")
    subject = models.TextField()
    body = models.TextField()
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    failure_count = models.PositiveSmallIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "event"], name="told_once")]
