from typing import Any

from django.db import migrations, models


def record_accepted_outcomes(apps: Any, schema_editor: Any) -> None:
    participations = apps.get_model("core", "Participation").objects
    participations.exclude(accepted_at=None).update(accepted_outcome="birads")


class Migration(migrations.Migration):
    dependencies = [("core", "0002_standard_names")]

    operations = [
        migrations.AddField(
            "study", "outcome_name", models.CharField(default="birads", max_length=40)
        ),
        migrations.AddField(
            "participation",
            "accepted_outcome",
            models.CharField(
                blank=True,
                help_text="The outcome whose labels the steward agreed to send, at the last acceptance.",
                max_length=40,
            ),
        ),
        migrations.RunPython(record_accepted_outcomes),
    ]
