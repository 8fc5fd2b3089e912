import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [
        ("catalog", "0001_initial"),
        ("catalog", "0002_revisions"),
        ("catalog", "0003_records_digest"),
    ]

    dependencies = [
        ("hospitals", "0001_release_0_2_1"),
    ]

    operations = [
        migrations.CreateModel(
            name="Holding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                ("size", models.PositiveIntegerField()),
                ("harmonised", models.BooleanField()),
                ("images", models.JSONField()),
                (
                    "repository",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="holdings",
                        to="hospitals.hospital",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Inventory",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stored_counts", models.JSONField()),
                ("indexed_at", models.DateTimeField()),
                (
                    "has_records",
                    models.BooleanField(
                        default=False,
                        help_text="Whether the hospital has sent a record of each image.",
                    ),
                ),
                ("records_digest", models.CharField(blank=True, max_length=64)),
                ("stored_profile", models.JSONField(null=True)),
                (
                    "hospital",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inventory",
                        to="hospitals.hospital",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stamp", models.CharField(max_length=16)),
                (
                    "hospital",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revision",
                        to="hospitals.hospital",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Image",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pseudonym", models.CharField(max_length=20)),
                ("exam", models.CharField(max_length=20)),
                ("patient", models.CharField(max_length=20)),
                (
                    "position",
                    models.PositiveIntegerField(
                        help_text="Orders a hospital's images the same way under any pseudonym key."
                    ),
                ),
                (
                    "is_present",
                    models.BooleanField(
                        default=True,
                        help_text="A withdrawn image keeps its row, for whatever refers to it.",
                    ),
                ),
                ("birads", models.PositiveSmallIntegerField(null=True)),
                ("side", models.CharField(blank=True, max_length=1)),
                ("view", models.CharField(blank=True, max_length=5)),
                ("scanner_make", models.CharField(blank=True, max_length=64)),
                ("scanner_model", models.CharField(blank=True, max_length=64)),
                ("rows", models.PositiveIntegerField()),
                ("columns", models.PositiveIntegerField()),
                (
                    "spacing",
                    models.JSONField(
                        help_text="In mm, between rows and between columns.", null=True
                    ),
                ),
                ("reason_bits", models.PositiveIntegerField()),
                ("measures", models.JSONField()),
                (
                    "verdict",
                    models.CharField(
                        blank=True, help_text="The ground, if decided.", max_length=20
                    ),
                ),
                ("reviewed_at", models.DateTimeField(null=True)),
                ("corrected_birads", models.PositiveSmallIntegerField(null=True)),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="images",
                        to="hospitals.hospital",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["hospital", "position"], name="catalog_ima_hospita_c2900e_idx"
                    ),
                    models.Index(
                        fields=["hospital", "patient"], name="catalog_ima_hospita_9616f5_idx"
                    ),
                    models.Index(fields=["exam"], name="catalog_ima_exam_1f87b6_idx"),
                    models.Index(
                        condition=models.Q(
                            ("reason_bits__gt", 0), ("verdict__gt", ""), _connector="OR"
                        ),
                        fields=["hospital", "reason_bits"],
                        name="marked_images",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("hospital", "pseudonym"), name="image_unique")
                ],
            },
        ),
    ]
