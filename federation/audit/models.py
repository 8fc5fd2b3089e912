import re

from django.conf import settings
from django.db import models
from django.utils.text import capfirst

ACTION_LABELS = {
    "model.assess": "Model sent for evaluation",
    "model.infer": "Model sent for inference",
    "hospital.joined": "Person joined",
    "hospital.dismissed": "Person removed",
    "run.went_on_without": "Run went on without a hospital",
}


class AuditRecord(models.Model):
    """One audited action. The subject is stored as text, so the record outlasts its deletion."""

    at = models.DateTimeField(auto_now_add=True, db_index=True)
    actor = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        null=True,
        on_delete=models.PROTECT,
        related_name="+",
        help_text="Empty when a hospital's worker or the hub itself acted.",
    )
    action = models.CharField(max_length=50)
    subject_type = models.CharField(max_length=50)
    subject_id = models.CharField(max_length=40)
    subject_name = models.TextField()
    study = models.PositiveBigIntegerField(null=True, db_index=True, help_text="Its id.")
    hospital = models.PositiveBigIntegerField(null=True, db_index=True, help_text="Its id.")
    details = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["subject_type", "subject_id"])]

    @property
    def summary(self) -> str:
        """Return `details` on one line, with lists counted and hashes truncated, unlike the CSV."""
        entries = []
        for name, value in self.details.items():
            if isinstance(value, list):
                value = len(value)
            elif value is None:
                value = "none"
            if value != "":
                entries.append(f"{capfirst(name.replace('_', ' '))}: {value}")
        text = ", ".join(entries)
        return re.sub(r"\b([0-9a-f]{8})[0-9a-f]{56}\b", r"\1", text)

    @property
    def action_label(self) -> str:
        default_label = self.action.replace(".", " ").replace("_", " ").capitalize()
        return ACTION_LABELS.get(self.action, default_label).replace("Api ", "API ")


class EgressRecord(models.Model):
    """One message or file that a hospital sent, as the hub received it."""

    hospital = models.ForeignKey(
        "hospitals.Hospital", on_delete=models.PROTECT, related_name="egress_records"
    )
    at = models.DateTimeField(auto_now_add=True)
    kind = models.CharField(max_length=10)
    description = models.TextField()
    size = models.PositiveBigIntegerField(help_text="In bytes.")
    job = models.UUIDField(null=True)
    study = models.PositiveBigIntegerField(null=True, help_text="Its id.")
    run = models.PositiveBigIntegerField(null=True, help_text="Its id.")

    class Meta:
        db_table = "audit_departure"
        ordering = ["-pk"]
