from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("review", "0002_standard_names")]

    operations = [
        migrations.AddField(
            "reviewlease", "fingerprint", models.CharField(blank=True, max_length=32)
        ),
    ]
