from typing import Any

from django.db import migrations, models


def record_last_reports(apps: Any, schema_editor: Any) -> None:
    for hospital in apps.get_model("hospitals", "Hospital").objects.exclude(previews=""):
        hospital.last_report = {
            "previews": hospital.previews,
            "min_patients": hospital.min_patients,
            "paused": hospital.is_paused,
            "settings_digest": None,
        }
        hospital.save(update_fields=["last_report"])


class Migration(migrations.Migration):
    dependencies = [
        ("hospitals", "0001_release_0_2_1"),
    ]

    operations = [
        migrations.CreateModel(
            name="Revocation",
            fields=[
                ("grant_id", models.CharField(max_length=64, primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="hospital",
            name="block_reason",
            field=models.CharField(blank=True, max_length=30),
        ),
        migrations.AddField(
            model_name="hospital",
            name="duplicate_seen_at",
            field=models.DateTimeField(help_text="Of a refused second worker.", null=True),
        ),
        migrations.AddField(
            model_name="hospital",
            name="last_report",
            field=models.JSONField(help_text="The worker's last `SettingsReport`.", null=True),
        ),
        migrations.AddField(
            model_name="hospital",
            name="report_revision",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="hospital",
            name="unconfirmed_since",
            field=models.DateTimeField(
                help_text="When the hub was restored, until the worker's next heartbeat.", null=True
            ),
        ),
        migrations.AddField(
            model_name="hospital",
            name="worker_instance",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.RunPython(record_last_reports),
    ]
