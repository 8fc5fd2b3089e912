import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("audit", "0001_initial"), ("audit", "0002_scopes_and_departures")]

    dependencies = [
        ("hospitals", "0001_release_0_2_1"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Departure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("kind", models.CharField(max_length=10)),
                ("what", models.TextField()),
                ("size", models.PositiveBigIntegerField(help_text="In bytes.")),
                ("job", models.UUIDField(null=True)),
                ("study", models.PositiveBigIntegerField(help_text="Its id.", null=True)),
                ("run", models.PositiveBigIntegerField(help_text="Its id.", null=True)),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="departures",
                        to="hospitals.hospital",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="AuditRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
                ("action", models.CharField(max_length=50)),
                ("subject_type", models.CharField(max_length=50)),
                ("subject_id", models.CharField(max_length=40)),
                ("subject_name", models.TextField()),
                (
                    "study",
                    models.PositiveBigIntegerField(db_index=True, help_text="Its id.", null=True),
                ),
                (
                    "hospital",
                    models.PositiveBigIntegerField(db_index=True, help_text="Its id.", null=True),
                ),
                ("details", models.JSONField(default=dict)),
                (
                    "actor",
                    models.ForeignKey(
                        help_text="Empty when a hospital's worker or the hub itself acted.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["subject_type", "subject_id"], name="audit_audit_subject_cd8c86_idx"
                    )
                ],
            },
        ),
    ]
