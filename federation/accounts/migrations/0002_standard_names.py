from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_release_0_2_1")]

    operations = [
        migrations.RenameField(
            model_name="invitation", old_name="offer", new_name="invitation_type"
        ),
    ]
