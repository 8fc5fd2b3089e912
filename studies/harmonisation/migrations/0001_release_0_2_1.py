import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("harmonisation", "0001_initial")]

    dependencies = [
        ("core", "0001_release_0_2_1"),
        ("hospitals", "0001_release_0_2_1"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredFigures",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "stamp",
                    models.CharField(help_text="Of all that the figures depend on.", max_length=64),
                ),
                ("figures", models.TextField()),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="stored_figures",
                        to="core.study",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("study", "hospital"), name="drawn_once")
                ],
            },
        ),
    ]
