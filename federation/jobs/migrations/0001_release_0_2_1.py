import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("jobs", "0001_initial"), ("jobs", "0002_askers"), ("jobs", "0003_by_run")]

    dependencies = [
        ("hospitals", "0001_release_0_2_1"),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("kind", models.CharField(max_length=10)),
                (
                    "purpose",
                    models.CharField(help_text="Names the handler of its result.", max_length=20),
                ),
                (
                    "study",
                    models.PositiveBigIntegerField(
                        help_text="The id of the one that asks.", null=True
                    ),
                ),
                (
                    "run",
                    models.PositiveBigIntegerField(
                        help_text="The id of the one that asks.", null=True
                    ),
                ),
                ("order", models.JSONField()),
                (
                    "inputs",
                    models.JSONField(
                        default=dict,
                        help_text="The files that the hospital may fetch: SHA-256 to stored path.",
                    ),
                ),
                ("upload_limit", models.PositiveBigIntegerField(default=0, help_text="In bytes.")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("attempt_digest", models.CharField(blank=True, max_length=64)),
                ("lease_ends_at", models.DateTimeField(null=True)),
                ("done", models.PositiveIntegerField(default=0)),
                ("total", models.PositiveIntegerField(default=0)),
                ("failures", models.PositiveSmallIntegerField(default=0)),
                ("deaths", models.PositiveSmallIntegerField(default=0)),
                ("cause", models.CharField(blank=True, max_length=20)),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="hospitals.hospital",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["hospital", "state"], name="jobs_job_hospita_e4f919_idx"),
                    models.Index(fields=["state", "run"], name="jobs_job_state_f064f8_idx"),
                    models.Index(
                        fields=["hospital", "kind", "-created_at"],
                        name="jobs_job_hospita_f5da44_idx",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("state", "running"), _negated=True),
                            ("lease_ends_at__isnull", False),
                            _connector="OR",
                        ),
                        name="running_job_has_lease",
                    )
                ],
            },
        ),
    ]
