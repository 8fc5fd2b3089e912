from typing import Any

from django.db import migrations, models


def assign_correction_outcomes(apps: Any, schema_editor: Any) -> None:
    decisions = apps.get_model("curation", "Decision").objects
    decisions.filter(action="correct").update(outcome_name="birads")
    # The count caches are rebuilt on demand, with `outcome_reason_bits`.
    apps.get_model("curation", "ImageCountBucket").objects.all().delete()
    apps.get_model("curation", "ImageCountCache").objects.all().delete()
    if schema_editor.connection.vendor == "postgresql":
        # PostgreSQL cannot alter a table that has deferred constraint checks pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("curation", "0002_standard_names")]

    operations = [
        migrations.RemoveConstraint("decision", "decision_has_birads_or_reason"),
        migrations.RenameField("decision", "birads", "code"),
        migrations.AddField(
            "decision", "outcome_name", models.CharField(blank=True, max_length=40)
        ),
        migrations.RunPython(assign_correction_outcomes),
        migrations.AddConstraint(
            "decision",
            models.CheckConstraint(
                condition=models.Q(action="correct", code__isnull=False)
                & ~models.Q(outcome_name="")
                | models.Q(code=None, outcome_name="") & ~models.Q(reason=""),
                name="decision_has_code_or_reason",
            ),
        ),
        migrations.RenameField("imagecountbucket", "birads", "code"),
        migrations.RenameField("imagecountbucket", "corrected_birads", "corrected_code"),
        migrations.AddField(
            "imagecountbucket",
            "outcome_reason_bits",
            models.PositiveIntegerField(default=0),
            preserve_default=False,
        ),
    ]
