import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("datasets", "0001_initial")]

    dependencies = [
        ("core", "0001_release_0_2_1"),
        ("hospitals", "0001_release_0_2_1"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                ("content_hash", models.CharField(max_length=64)),
                (
                    "validation_percent",
                    models.PositiveSmallIntegerField(
                        default=20,
                        validators=[
                            django.core.validators.MinValueValidator(5),
                            django.core.validators.MaxValueValidator(45),
                        ],
                        verbose_name="Validation patients (%)",
                    ),
                ),
                (
                    "test_percent",
                    models.PositiveSmallIntegerField(
                        default=10,
                        validators=[
                            django.core.validators.MinValueValidator(5),
                            django.core.validators.MaxValueValidator(45),
                        ],
                        verbose_name="Test patients (%)",
                    ),
                ),
                (
                    "seed",
                    models.PositiveIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(2147483647)]
                    ),
                ),
                (
                    "curated",
                    models.BooleanField(
                        default=True,
                        help_text="Apply the study's rules and decisions. If not, all that has a label goes in.",
                    ),
                ),
                (
                    "harmonised",
                    models.BooleanField(
                        default=True,
                        help_text="Clean the images. If not, their stored values are only resized.",
                    ),
                ),
                (
                    "normalisation",
                    models.CharField(
                        choices=[
                            ("standard", "Shared mean and deviation"),
                            ("min_max", "Shared minimum and maximum"),
                            ("per_image", "Each image's median and spread"),
                        ],
                        max_length=10,
                    ),
                ),
                ("rules", models.JSONField()),
                ("pipeline_version", models.PositiveIntegerField()),
                ("input_size", models.PositiveIntegerField()),
                (
                    "undecided",
                    models.PositiveIntegerField(help_text="Flagged images that were left out."),
                ),
                ("frozen_at", models.DateTimeField(auto_now_add=True)),
                (
                    "frozen_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="datasets",
                        to="core.study",
                    ),
                ),
            ],
            options={
                "ordering": ["-version"],
            },
        ),
        migrations.CreateModel(
            name="Part",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("test_only", models.BooleanField()),
                ("manifest_hash", models.CharField(max_length=64)),
                (
                    "counts",
                    models.JSONField(
                        help_text="For each split: images, patients, and images by BI-RADS."
                    ),
                ),
                (
                    "lost",
                    models.PositiveIntegerField(
                        default=0, help_text="Images that the hospital no longer has."
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="datasets.dataset",
                    ),
                ),
                (
                    "hospital",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
            ],
            options={
                "ordering": ["hospital__name"],
            },
        ),
        migrations.CreateModel(
            name="PatientSplit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("patient", models.CharField(max_length=20)),
                (
                    "split",
                    models.CharField(
                        choices=[
                            ("train", "train"),
                            ("validation", "validation"),
                            ("test", "test"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "tenth",
                    models.PositiveSmallIntegerField(help_text="Her place in cross-validation."),
                ),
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
                        related_name="patient_splits",
                        to="core.study",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=models.UniqueConstraint(
                fields=("study", "version"), name="dataset_version_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=models.UniqueConstraint(
                fields=("study", "content_hash"), name="dataset_frozen_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="part",
            constraint=models.UniqueConstraint(fields=("dataset", "hospital"), name="part_unique"),
        ),
        migrations.AddConstraint(
            model_name="patientsplit",
            constraint=models.UniqueConstraint(
                fields=("study", "hospital", "patient"), name="one_split_each"
            ),
        ),
    ]
