from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("mail", "0001_release_0_2_1")]

    operations = [
        migrations.RenameModel(old_name="Notice", new_name="EmailNotification"),
        migrations.RenameField(
            model_name="emailnotification", old_name="failures", new_name="failure_count"
        ),
    ]
