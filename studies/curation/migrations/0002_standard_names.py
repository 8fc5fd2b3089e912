import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("curation", "0001_release_0_2_1")]

    operations = [
        # RenameField does not update constraints, so they are removed first and added last.
        migrations.RemoveConstraint("decision", "decision_says_why"),
        migrations.RemoveConstraint("cover", "one_last_word"),
        migrations.RemoveConstraint("census", "counted_once"),
        migrations.RenameModel("Cover", "DecisionImage"),
        migrations.RenameModel("Census", "ImageCountCache"),
        migrations.RenameModel("Group", "ImageCountBucket"),
        migrations.RenameField("decision", "ground", "reason"),
        migrations.RenameField("decision", "size", "image_count"),
        migrations.RenameField("decisionimage", "rules_in", "active_in_study"),
        migrations.RenameField("imagecountcache", "stamp", "revision"),
        migrations.RenameField("imagecountbucket", "census", "cache"),
        migrations.RenameField("imagecountbucket", "verdict", "review_reason"),
        migrations.RenameField("imagecountbucket", "view", "view_position"),
        migrations.RenameField("imagecountbucket", "action", "coordinator_action"),
        migrations.RenameField("imagecountbucket", "ground", "coordinator_reason"),
        migrations.RenameField("imagecountbucket", "size", "image_count"),
        migrations.AlterField(
            "decisionimage",
            "decision",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="decision_images",
                to="curation.decision",
            ),
        ),
        migrations.AlterField(
            "decisionimage",
            "image",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="decision_images",
                to="catalog.image",
            ),
        ),
        migrations.AlterField(
            "decisionimage",
            "active_in_study",
            models.ForeignKey(
                help_text="Set while this is the latest coordinator decision on the image in that study.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="core.study",
            ),
        ),
        migrations.AlterField(
            "imagecountcache",
            "study",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="image_count_caches",
                to="core.study",
            ),
        ),
        migrations.AlterField(
            "imagecountbucket",
            "coordinator_action",
            models.CharField(
                help_text="Empty if there is no decision, or its review is complete.", max_length=7
            ),
        ),
        migrations.AlterField(
            "imagecountbucket",
            "has_implant",
            models.BooleanField(help_text="Whether any image of the patient shows an implant."),
        ),
        migrations.AddConstraint(
            "decision",
            models.CheckConstraint(
                condition=models.Q(
                    models.Q(("action", "correct"), ("birads__isnull", False), ("birads__lte", 6)),
                    models.Q(("birads", None), models.Q(("reason", ""), _negated=True)),
                    _connector="OR",
                ),
                name="decision_has_birads_or_reason",
            ),
        ),
        migrations.AddConstraint(
            "decisionimage",
            models.UniqueConstraint(
                fields=("active_in_study", "image"), name="unique_active_decision"
            ),
        ),
        migrations.AddConstraint(
            "imagecountcache",
            models.UniqueConstraint(fields=("study", "hospital"), name="unique_image_count_cache"),
        ),
    ]
