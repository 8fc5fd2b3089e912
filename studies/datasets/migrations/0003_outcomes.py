from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("datasets", "0002_standard_names")]

    operations = [
        migrations.AddField(
            "dataset", "outcome_name", models.CharField(default="birads", max_length=40)
        ),
        migrations.AlterField(
            "datasetpartition",
            "counts",
            models.JSONField(help_text="For each split: images, patients, and images by label."),
        ),
    ]
