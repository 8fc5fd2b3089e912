import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0003_outcomes"),
        ("datasets", "0003_outcomes"),
        ("hospitals", "0001_release_0_2_1"),
    ]

    operations = [
        migrations.AddField(
            model_name="datasetpartition",
            name="conflicting_image_count",
            field=models.PositiveIntegerField(
                default=0,
                help_text="Images that were omitted because their patient is in another split.",
            ),
        ),
        migrations.AddField(
            model_name="datasetpartition",
            name="is_missing_count_stale",
            field=models.BooleanField(
                default=False,
                help_text="The manifest was unreadable at the hospital's latest index.",
            ),
        ),
        migrations.AddField(
            model_name="datasetpartition",
            name="uncurated_manifest_hash",
            field=models.CharField(
                blank=True,
                help_text="The hospital's usable images when this was frozen.",
                max_length=64,
            ),
        ),
        migrations.CreateModel(
            name="PatientLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("spelling", "From a patient id to its normalised form"),
                            ("duplicate", "From an image to the original with the same pixels"),
                            ("renamed", "From an image to its former patient id"),
                            (
                                "merged",
                                "From an image to its patient id before that was merged with another",
                            ),
                        ],
                        max_length=10,
                    ),
                ),
                ("source", models.CharField(max_length=20)),
                ("target", models.CharField(max_length=20)),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SplitHistory",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("splits", models.JSONField(help_text="As in a manifest.")),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="core.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("study", "hospital"), name="split_history_unique"
                    )
                ],
            },
        ),
    ]
