import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("curation", "0001_initial"), ("curation", "0002_census")]

    dependencies = [
        ("catalog", "0001_release_0_2_1"),
        ("core", "0001_release_0_2_1"),
        ("hospitals", "0001_release_0_2_1"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Census",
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
                        related_name="censuses",
                        to="core.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("keep", "Kept"),
                            ("exclude", "Excluded"),
                            ("review", "Sent to review"),
                            ("correct", "Corrected"),
                        ],
                        max_length=7,
                    ),
                ),
                (
                    "ground",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("false_alarm", "False alarm"),
                            ("acceptable", "Fit to use"),
                            ("implant", "Implant"),
                            ("clips", "Surgical clips"),
                            ("bad_scan", "Bad scan"),
                            ("bad_mask", "Wrong mask"),
                            ("doubtful_label", "Doubtful label"),
                            ("other", "Other"),
                        ],
                        max_length=20,
                        verbose_name="Reason",
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=300)),
                ("birads", models.PositiveSmallIntegerField(null=True)),
                (
                    "basis",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("original", "the original"),
                            ("report", "the report"),
                            ("worklist", "the hospital's own records"),
                        ],
                        max_length=8,
                    ),
                ),
                ("size", models.PositiveIntegerField(help_text="How many images it covers.")),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("undone_at", models.DateTimeField(null=True)),
                (
                    "by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="decisions",
                        to="core.study",
                    ),
                ),
                (
                    "undone_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Cover",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="covers",
                        to="catalog.image",
                    ),
                ),
                (
                    "rules_in",
                    models.ForeignKey(
                        help_text="Set while this is a coordinator's latest word on the image.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="core.study",
                    ),
                ),
                (
                    "decision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="covers",
                        to="curation.decision",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason_bits", models.PositiveIntegerField()),
                ("birads", models.PositiveSmallIntegerField(null=True)),
                ("corrected_birads", models.PositiveSmallIntegerField(null=True)),
                ("verdict", models.CharField(max_length=20)),
                ("view", models.CharField(max_length=5)),
                ("scanner_make", models.TextField()),
                ("scanner_model", models.TextField()),
                ("longer_side", models.PositiveIntegerField()),
                (
                    "action",
                    models.CharField(
                        help_text="A coordinator's, unless it is answered.", max_length=7
                    ),
                ),
                ("ground", models.CharField(max_length=20)),
                (
                    "has_implant",
                    models.BooleanField(help_text="The patient, by any of her images."),
                ),
                ("may_have_implant", models.BooleanField()),
                ("size", models.PositiveIntegerField()),
                (
                    "census",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="curation.census",
                    ),
                ),
                (
                    "hospital",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="hospitals.hospital",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rules",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "implant",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep")],
                        default="exclude",
                        max_length=7,
                        verbose_name="Implants",
                    ),
                ),
                (
                    "birads_0",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep, as 3")],
                        default="exclude",
                        max_length=7,
                        verbose_name="BI-RADS 0",
                    ),
                ),
                (
                    "birads_6",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep, as 5")],
                        default="exclude",
                        max_length=7,
                        verbose_name="BI-RADS 6",
                    ),
                ),
                (
                    "special_view",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep")],
                        default="exclude",
                        max_length=7,
                        verbose_name="Special views",
                    ),
                ),
                (
                    "for_processing",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep")],
                        default="exclude",
                        max_length=7,
                        verbose_name="Raw, for processing",
                    ),
                ),
                (
                    "contrast_enhanced",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep")],
                        default="exclude",
                        max_length=7,
                        verbose_name="Contrast-enhanced",
                    ),
                ),
                (
                    "scanned_film",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("keep", "Keep")],
                        default="keep",
                        max_length=7,
                        verbose_name="Scanned film",
                    ),
                ),
                (
                    "suspected_implant",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("review", "Review"), ("keep", "Keep")],
                        default="review",
                        max_length=7,
                        verbose_name="Suspected implant",
                    ),
                ),
                (
                    "suspected_clips",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("review", "Review"), ("keep", "Keep")],
                        default="review",
                        max_length=7,
                        verbose_name="Suspected clips",
                    ),
                ),
                (
                    "bad_scan",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("review", "Review"), ("keep", "Keep")],
                        default="review",
                        max_length=7,
                        verbose_name="Bad scan",
                    ),
                ),
                (
                    "uncertain_mask",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("review", "Review"), ("keep", "Keep")],
                        default="review",
                        max_length=7,
                        verbose_name="Uncertain mask",
                    ),
                ),
                (
                    "tag_conflict",
                    models.CharField(
                        choices=[("exclude", "Exclude"), ("review", "Review"), ("keep", "Keep")],
                        default="review",
                        max_length=7,
                        verbose_name="Tags disagree with pixels",
                    ),
                ),
                (
                    "min_pixels",
                    models.PositiveIntegerField(
                        default=256,
                        validators=[django.core.validators.MaxValueValidator(20000)],
                        verbose_name="Pixels on the longer side",
                    ),
                ),
                (
                    "views",
                    models.CharField(
                        choices=[
                            ("any", "Any"),
                            ("stated", "CC and MLO"),
                            ("CC", "CC only"),
                            ("MLO", "MLO only"),
                        ],
                        default="any",
                        max_length=6,
                    ),
                ),
                (
                    "min_images",
                    models.PositiveIntegerField(
                        default=10,
                        validators=[django.core.validators.MaxValueValidator(1000000)],
                        verbose_name="Images per hospital",
                    ),
                ),
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rules",
                        to="core.study",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="census",
            constraint=models.UniqueConstraint(fields=("study", "hospital"), name="counted_once"),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("action", "correct"), ("birads__isnull", False), ("birads__lte", 6)),
                    models.Q(("birads", None), models.Q(("ground", ""), _negated=True)),
                    _connector="OR",
                ),
                name="decision_says_why",
            ),
        ),
        migrations.AddConstraint(
            model_name="cover",
            constraint=models.UniqueConstraint(fields=("rules_in", "image"), name="one_last_word"),
        ),
    ]
