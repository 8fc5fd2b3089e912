import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [
        ("hospitals", "0001_initial"),
        ("hospitals", "0002_pausing"),
        ("hospitals", "0003_engines"),
    ]

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Hospital",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="It names the hospital in every result.", max_length=80
                    ),
                ),
                ("description", models.CharField(blank=True, max_length=200)),
                ("registered_at", models.DateTimeField(auto_now_add=True)),
                ("token_digest", models.CharField(blank=True, max_length=64)),
                ("token_expires_at", models.DateTimeField(null=True)),
                ("credential_digest", models.CharField(blank=True, db_index=True, max_length=64)),
                ("broker_digest", models.CharField(blank=True, max_length=64)),
                ("enrolled_at", models.DateTimeField(null=True)),
                ("last_seen_at", models.DateTimeField(null=True)),
                ("is_paused", models.BooleanField(default=False, help_text="By its own IT.")),
                ("previews", models.CharField(blank=True, max_length=10)),
                ("min_patients", models.PositiveIntegerField(default=5)),
                ("pipeline_version", models.PositiveIntegerField(null=True)),
                ("is_repository", models.BooleanField(default=False)),
                ("engines", models.JSONField(default=list, help_text="Each as NAME:VERSION.")),
                (
                    "registered_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="HospitalMember",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("clinician", "Clinician"), ("steward", "Steward")], max_length=10
                    ),
                ),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="members",
                        to="hospitals.hospital",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hospital_roles",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="hospital",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"), name="hospital_name_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="hospital",
            constraint=models.UniqueConstraint(
                condition=models.Q(("credential_digest", ""), _negated=True),
                fields=("credential_digest",),
                name="hospital_credential_unique",
            ),
        ),
        migrations.AddConstraint(
            model_name="hospitalmember",
            constraint=models.UniqueConstraint(fields=("user", "role"), name="role_held_once"),
        ),
    ]
