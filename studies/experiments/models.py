from django.conf import settings
from django.db import models
from django.urls import reverse

from studies.core.models import Study
from studies.runs.models import Run


class Experiment(models.Model):
    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="experiments")
    title = models.CharField(max_length=120)
    left_out = models.JSONField(default=list, help_text="Each arm that could not run, and why.")
    launch_key = models.CharField(max_length=100, blank=True)
    request = models.TextField(blank=True, help_text="What was asked for under that key.")
    launched_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+"
    )
    launched_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.pk])


class Entry(models.Model):
    """A run's membership of an experiment. The folds of one arm share `group` and `arm`."""

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="entries")
    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="entry")
    group = models.CharField(max_length=40)
    arm = models.CharField(max_length=100)
