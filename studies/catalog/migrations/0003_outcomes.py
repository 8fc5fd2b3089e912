from typing import Any

from django.db import migrations, models
from django.db.models import F
from django.db.models.functions import Cast, JSONObject

# The bits of the reason codes unlabelled, label_conflict, birads_0 and birads_6.
LABEL_REASON_BITS = 0b1111 << 7


def key_labels_by_outcome(apps: Any, schema_editor: Any) -> None:
    images = apps.get_model("catalog", "Image").objects
    label_bits = Cast(F("reason_bits").bitand(LABEL_REASON_BITS), models.IntegerField())
    images.update(
        codes=JSONObject(birads="birads"), label_reason_bits=JSONObject(birads=label_bits)
    )
    corrected_images = images.exclude(corrected_birads=None)
    corrected_images.update(corrected_codes=JSONObject(birads="corrected_birads"))
    inventories = apps.get_model("catalog", "Inventory").objects
    inventories.filter(has_records=True).update(record_outcomes=["birads"])
    if schema_editor.connection.vendor == "postgresql":
        # PostgreSQL cannot alter a table that has deferred constraint checks pending.
        schema_editor.execute("SET CONSTRAINTS ALL IMMEDIATE")


class Migration(migrations.Migration):
    dependencies = [("catalog", "0002_standard_names")]

    operations = [
        migrations.AddField(
            "image",
            "codes",
            models.JSONField(default=dict, help_text="The code, or null, of each indexed outcome."),
        ),
        migrations.AddField("image", "label_reason_bits", models.JSONField(default=dict)),
        migrations.AddField("image", "corrected_codes", models.JSONField(default=dict)),
        migrations.AddField(
            "inventory",
            "record_outcomes",
            models.JSONField(
                default=list,
                help_text="The outcomes whose labels are in the hospital's image records.",
            ),
        ),
        migrations.RunPython(key_labels_by_outcome),
        migrations.RemoveField("image", "birads"),
        migrations.RemoveField("image", "corrected_birads"),
        migrations.RemoveField("inventory", "has_records"),
    ]
