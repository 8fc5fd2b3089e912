import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("registry", "0001_release_0_2_1")]

    operations = [
        migrations.RenameModel("Version", "ModelVersion"),
        migrations.RenameModel("Use", "ModelJob"),
        migrations.RenameField("modeljob", "images", "image_count"),
        migrations.RenameField("modeljob", "patients_left_out", "excluded_patient_count"),
        migrations.RenameField("modeljob", "asked_by", "requested_by"),
        migrations.AlterField(
            "modeljob",
            "excluded_patient_count",
            models.PositiveIntegerField(help_text="Because they trained or validated the model."),
        ),
        migrations.AlterField(
            "modeljob",
            "job",
            models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="model_job", to="jobs.job"
            ),
        ),
        migrations.AlterField(
            "modeljob",
            "version",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="model_jobs",
                to="registry.modelversion",
            ),
        ),
    ]
