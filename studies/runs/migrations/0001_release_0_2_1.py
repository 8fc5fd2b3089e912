import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import studies.runs.models


class Migration(migrations.Migration):
    initial = True

    replaces = [
        ("runs", "0001_initial"),
        ("runs", "0002_absences_and_pausing"),
        ("runs", "0003_engines"),
    ]

    dependencies = [
        ("datasets", "0001_release_0_2_1"),
        ("hospitals", "0001_release_0_2_1"),
        ("jobs", "0001_release_0_2_1"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "fold",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(5),
                        ],
                    ),
                ),
                (
                    "mode",
                    models.CharField(
                        choices=[
                            ("federated", "Federated"),
                            ("local", "One hospital alone"),
                            ("centralised", "Centralised, at a repository"),
                        ],
                        default="federated",
                        max_length=12,
                    ),
                ),
                (
                    "preset",
                    models.CharField(
                        blank=True,
                        choices=studies.runs.models.get_preset_choices,
                        default="small",
                        max_length=20,
                        verbose_name="Model",
                    ),
                ),
                (
                    "engine",
                    models.CharField(
                        blank=True,
                        help_text="NAME:VERSION of an engine, which then stands in for a preset.",
                        max_length=61,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Za-z0-9._-]{1,30}:[A-Za-z0-9._-]{1,30}$",
                                "Write it as NAME:VERSION.",
                            )
                        ],
                    ),
                ),
                ("fine_tune", models.BooleanField(default=False, verbose_name="Fine-tune")),
                (
                    "task",
                    models.CharField(
                        choices=[
                            ("birads", "BI-RADS 1 to 5"),
                            ("suspicious", "Suspicious (4-5) or not"),
                        ],
                        default="birads",
                        max_length=10,
                    ),
                ),
                (
                    "input_size",
                    models.PositiveIntegerField(
                        choices=[
                            (128, "128 pixels"),
                            (256, "256 pixels"),
                            (384, "384 pixels"),
                            (512, "512 pixels"),
                            (768, "768 pixels"),
                            (1024, "1024 pixels"),
                        ]
                    ),
                ),
                (
                    "rounds",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(10000),
                        ]
                    ),
                ),
                (
                    "local_epochs",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ]
                    ),
                ),
                (
                    "learning_rate",
                    models.FloatField(
                        validators=[
                            django.core.validators.MinValueValidator(
                                1e-12, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                            django.core.validators.MaxValueValidator(
                                1, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                        ]
                    ),
                ),
                (
                    "batch_size",
                    models.PositiveIntegerField(
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(512),
                        ]
                    ),
                ),
                (
                    "schedule",
                    models.CharField(
                        choices=[("constant", "Constant"), ("cosine", "Cosine")], max_length=8
                    ),
                ),
                (
                    "augment",
                    models.BooleanField(
                        help_text="Flip, zoom, slide and brighten training images."
                    ),
                ),
                (
                    "class_weights",
                    models.BooleanField(
                        help_text="Make rare classes count as much as common ones."
                    ),
                ),
                (
                    "patience",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Stop after this many rounds with no better validation loss. 0 never stops.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(10000),
                        ],
                    ),
                ),
                (
                    "strategy",
                    models.CharField(
                        choices=[
                            ("fedavg", "FedAvg, weighted"),
                            ("fedavg_plain", "FedAvg, plain"),
                            ("fedprox", "FedProx"),
                            ("fedadam", "FedAdam"),
                            ("engine", "The engine's own merge"),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "proximal_mu",
                    models.FloatField(
                        default=0.01,
                        validators=[
                            django.core.validators.MinValueValidator(
                                1e-12, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                            django.core.validators.MaxValueValidator(
                                1, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                        ],
                        verbose_name="FedProx's mu",
                    ),
                ),
                (
                    "server_rate",
                    models.FloatField(
                        default=0.01,
                        validators=[
                            django.core.validators.MinValueValidator(
                                1e-12, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                            django.core.validators.MaxValueValidator(
                                1, "The value must be above 0 and at most 1, such as 0.001."
                            ),
                        ],
                        verbose_name="FedAdam's rate",
                    ),
                ),
                (
                    "seed",
                    models.PositiveIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(2147483647)]
                    ),
                ),
                (
                    "deadline_minutes",
                    models.FloatField(
                        blank=True,
                        help_text="Go on without a hospital that has been away this long. Empty waits for it.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(43200),
                        ],
                        verbose_name="Deadline (minutes)",
                    ),
                ),
                (
                    "quorum",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="With a deadline: the fewest hospitals that a round may have.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "backbone",
                    models.CharField(
                        blank=True, help_text="A pretrained file's hash.", max_length=64
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("normalising", "Preparing images"),
                            ("training", "Training"),
                            ("validating", "Choosing the model"),
                            ("testing", "Testing"),
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=12,
                    ),
                ),
                (
                    "stopped_in",
                    models.CharField(
                        blank=True,
                        help_text="The working state that it takes up when it resumes.",
                        max_length=12,
                    ),
                ),
                (
                    "stage",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="0 measures, each round follows, and two more validate and test.",
                    ),
                ),
                ("rounds_completed", models.PositiveIntegerField(default=0)),
                (
                    "chosen_round",
                    models.PositiveIntegerField(
                        help_text="The one with the lowest validation loss so far.", null=True
                    ),
                ),
                (
                    "threshold",
                    models.FloatField(default=0.5, help_text="Chosen on that round's validation."),
                ),
                ("normalisation", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "is_announced",
                    models.BooleanField(default=True, help_text="By email, when it ends."),
                ),
                ("launch_key", models.CharField(blank=True, max_length=100)),
                ("launched_at", models.DateTimeField(auto_now_add=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="datasets.dataset",
                    ),
                ),
                (
                    "hospital",
                    models.ForeignKey(
                        blank=True,
                        help_text="The one that trains alone.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
                (
                    "launched_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "start_from",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
                (
                    "test_dataset",
                    models.ForeignKey(
                        help_text="Whose test images score it.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="datasets.dataset",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Outcome",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("details", models.JSONField(help_text="As `results.describe` gives them.")),
                (
                    "figures",
                    models.JSONField(
                        help_text="Each hospital's and the pool's, with every resample."
                    ),
                ),
                (
                    "curve",
                    models.JSONField(
                        help_text="By round, the mean of the hospitals' validation scores."
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="outcome",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("round", models.PositiveIntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("state_sha256", models.CharField(blank=True, max_length=64)),
                (
                    "validation_loss",
                    models.FloatField(help_text="The mean of the hospitals' own.", null=True),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="checkpoints",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Share",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("manifest_hash", models.CharField(max_length=64)),
                (
                    "counts",
                    models.JSONField(
                        help_text="As a dataset's, for the splits that it has in this run."
                    ),
                ),
                ("trains", models.BooleanField()),
                (
                    "test_only",
                    models.BooleanField(help_text="In the dataset, and so in every run on it."),
                ),
                (
                    "test_key",
                    models.CharField(
                        blank=True,
                        help_text="The same for the same test images and labels.",
                        max_length=64,
                    ),
                ),
                ("away_since", models.DateTimeField(null=True)),
                (
                    "has_left",
                    models.BooleanField(default=False, help_text="The study, during this run."),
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
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "ordering": ["test_only", "hospital__name"],
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stage", models.PositiveIntegerField()),
                (
                    "result",
                    models.JSONField(default=dict, help_text="Empty until the job is done."),
                ),
                (
                    "is_missed",
                    models.BooleanField(default=False, help_text="The run went on without it."),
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
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="step",
                        to="jobs.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["state"], name="runs_run_state_1f5aa2_idx"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("rounds_completed__lte", models.F("rounds"))),
                name="rounds_in_range",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("launch_key", ""), _negated=True),
                fields=("launched_by", "launch_key"),
                name="launched_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="checkpoint",
            constraint=models.UniqueConstraint(fields=("run", "round"), name="round_merged_once"),
        ),
        migrations.AddConstraint(
            model_name="share",
            constraint=models.UniqueConstraint(fields=("run", "hospital"), name="share_unique"),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(
                fields=("run", "stage", "hospital"), name="step_unique"
            ),
        ),
    ]
