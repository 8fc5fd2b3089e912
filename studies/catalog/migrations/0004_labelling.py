from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("catalog", "0003_outcomes")]

    operations = [
        migrations.AddField(
            "image", "has_exam_id", models.BooleanField(db_default=False, default=False)
        ),
    ]
