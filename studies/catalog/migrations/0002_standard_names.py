import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("catalog", "0001_release_0_2_1")]

    operations = [
        migrations.RenameModel("Holding", "RepositoryImageSet"),
        migrations.AlterField(
            "repositoryimageset",
            "repository",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="image_sets",
                to="hospitals.hospital",
            ),
        ),
        migrations.RenameField("inventory", "stored_profile", "stored_histograms"),
        migrations.RenameField("revision", "stamp", "cache_key"),
        migrations.RenameField("image", "side", "laterality"),
        migrations.RenameField("image", "view", "view_position"),
        # RenameField does not update the condition of an index.
        migrations.RemoveIndex("image", "marked_images"),
        migrations.RenameField("image", "verdict", "review_reason"),
        migrations.AddIndex(
            "image",
            models.Index(
                condition=models.Q(
                    ("reason_bits__gt", 0), ("review_reason__gt", ""), _connector="OR"
                ),
                fields=["hospital", "reason_bits"],
                name="images_with_reason",
            ),
        ),
    ]
