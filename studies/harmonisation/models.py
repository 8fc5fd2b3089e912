from django.db import models

from federation.hospitals.models import Hospital
from studies.core.models import Study


class HospitalStatisticsCache(models.Model):
    """The `ImageStatistics` of `hospital` in `study`. A deleted row is recomputed on demand."""

    study = models.ForeignKey(Study, on_delete=models.CASCADE, related_name="statistics_cache")
    hospital = models.ForeignKey(Hospital, on_delete=models.CASCADE, related_name="+")
    cache_key = models.CharField(max_length=64, help_text="SHA-256 of the statistics' inputs.")
    statistics_json = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "hospital"], name="statistics_cache_unique")
        ]
