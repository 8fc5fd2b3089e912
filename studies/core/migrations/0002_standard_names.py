from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("core", "0001_release_0_2_1")]

    operations = [
        migrations.RemoveConstraint("studymember", "member_once"),
        migrations.AddConstraint(
            "studymember",
            models.UniqueConstraint(fields=("study", "user"), name="unique_study_member"),
        ),
        migrations.RemoveConstraint("participation", "takes_part_once"),
        migrations.AddConstraint(
            "participation",
            models.UniqueConstraint(fields=("study", "hospital"), name="unique_participation"),
        ),
    ]
