from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_release_0_2_1")]

    operations = [
        migrations.RenameField(model_name="job", old_name="order", new_name="request"),
        migrations.RenameField(model_name="job", old_name="done", new_name="completed_count"),
        migrations.RenameField(model_name="job", old_name="total", new_name="total_count"),
        migrations.RenameField(model_name="job", old_name="failures", new_name="failure_count"),
        migrations.RenameField(model_name="job", old_name="deaths", new_name="crash_count"),
        migrations.RenameField(model_name="job", old_name="cause", new_name="failure_code"),
        migrations.AlterField(
            model_name="job",
            name="study",
            field=models.PositiveBigIntegerField(help_text="The requesting study's id.", null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="run",
            field=models.PositiveBigIntegerField(help_text="The requesting run's id.", null=True),
        ),
    ]
