from collections import defaultdict
from typing import Any

from django.db import migrations, models

LABEL_CONFLICT_BIT = 1 << 8


def record_existing_corrections(apps: Any, schema_editor: Any) -> None:
    """Create a `ReviewedLabel` from the current record of each image that a correction affects.

    A correction of release 0.2.1 applied to every image with the exam and laterality of one of its
    linked images. If the linked images now differ in exam or laterality, the correction has
    propagated to another breast. The changed image is unknown, so all linked images are disputed,
    and the correction covers no other image.
    """
    images = apps.get_model("catalog", "Image").objects
    label_model = apps.get_model("curation", "ReviewedLabel")
    disputes = apps.get_model("curation", "LabelDispute").objects
    decisions = apps.get_model("curation", "Decision").objects
    latest_decisions: dict[Any, dict[str, Any]] = defaultdict(dict)
    for decision in decisions.filter(action="correct", undone_at=None).order_by("pk"):
        name = decision.outcome_name
        own_images = set(images.filter(decision_images__decision=decision))
        is_split = len({(image.exam, image.laterality) for image in own_images}) > 1
        affected_images = set(own_images)
        for image in own_images:
            if image.laterality:
                affected_images.update(images.filter(exam=image.exam, laterality=image.laterality))
        for image in affected_images:
            image_decisions = latest_decisions[image]
            if is_split and image not in own_images:
                continue
            image_decisions[name] = decision, is_split
            label_model.objects.create(
                decision=decision,
                image=image,
                outcome_name=name,
                patient="" if is_split else image.patient,  # Matches no image.
                exam=image.exam,
                laterality=image.laterality,
                indexed_code=image.codes.get(name),
                had_conflict=bool(image.label_reason_bits.get(name, 0) & LABEL_CONFLICT_BIT),
            )

    for image, image_decisions in latest_decisions.items():
        corrected_codes = {}
        for name, (decision, is_split) in image_decisions.items():
            if not is_split:
                corrected_codes[name] = decision.code
            elif image.codes.get(name) != decision.code:
                disputes.create(image=image, outcome_name=name, decision=decision)
        images.filter(pk=image.pk).update(corrected_codes=corrected_codes)

    # The count caches are rebuilt on demand, with `is_label_disputed`.
    apps.get_model("curation", "ImageCountBucket").objects.all().delete()
    apps.get_model("curation", "ImageCountCache").objects.all().delete()
    if schema_editor.connection.vendor == "postgresql":
        # PostgreSQL cannot index a table that has deferred constraint checks pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


def build_common_fields(related_name: str) -> list[tuple[str, Any]]:
    options: dict[str, Any] = {"on_delete": models.CASCADE, "related_name": related_name}
    id_field = models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )
    return [
        ("id", id_field),
        ("decision", models.ForeignKey("curation.decision", **options)),
        ("image", models.ForeignKey("catalog.image", **options)),
        ("outcome_name", models.CharField(max_length=40)),
    ]


class Migration(migrations.Migration):
    dependencies = [("curation", "0003_outcomes"), ("catalog", "0003_outcomes")]

    operations = [
        migrations.AddField(
            "imagecountbucket",
            "is_label_disputed",
            models.BooleanField(default=False),
            preserve_default=False,
        ),
        migrations.CreateModel(
            "ReviewedLabel",
            [
                *build_common_fields("reviewed_labels"),
                ("patient", models.CharField(max_length=20)),
                ("exam", models.CharField(max_length=20)),
                ("laterality", models.CharField(blank=True, max_length=1)),
                ("indexed_code", models.PositiveSmallIntegerField(null=True)),
                ("had_conflict", models.BooleanField()),
            ],
        ),
        migrations.CreateModel("LabelDispute", build_common_fields("label_disputes")),
        migrations.RunPython(record_existing_corrections),
    ]
