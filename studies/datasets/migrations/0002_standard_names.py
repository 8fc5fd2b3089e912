import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("datasets", "0001_release_0_2_1")]

    operations = [
        migrations.RemoveConstraint("dataset", "dataset_frozen_once"),
        migrations.RemoveConstraint("part", "part_unique"),
        migrations.RemoveConstraint("patientsplit", "one_split_each"),
        migrations.RenameModel("Part", "DatasetPartition"),
        migrations.RenameField("dataset", "undecided", "undecided_image_count"),
        migrations.RenameField("datasetpartition", "lost", "missing_image_count"),
        migrations.RenameField("patientsplit", "tenth", "fold_bucket"),
        migrations.AlterField(
            "datasetpartition",
            "dataset",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="partitions",
                to="datasets.dataset",
            ),
        ),
        migrations.AlterField(
            "patientsplit",
            "fold_bucket",
            models.PositiveSmallIntegerField(help_text="Cross-validation bucket, 0 to 9."),
        ),
        migrations.AddConstraint(
            "dataset",
            models.UniqueConstraint(
                fields=("study", "content_hash"), name="dataset_content_hash_unique"
            ),
        ),
        migrations.AddConstraint(
            "datasetpartition",
            models.UniqueConstraint(
                fields=("dataset", "hospital"), name="dataset_partition_unique"
            ),
        ),
        migrations.AddConstraint(
            "patientsplit",
            models.UniqueConstraint(
                fields=("study", "hospital", "patient"), name="patient_split_unique"
            ),
        ),
    ]
