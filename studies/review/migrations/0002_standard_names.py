import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("review", "0001_release_0_2_1")]

    operations = [
        migrations.RenameModel("Claim", "ReviewLease"),
        migrations.RenameField("reviewlease", "ends_at", "expires_at"),
        migrations.AlterField(
            "reviewlease",
            "image",
            models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="review_lease",
                to="catalog.image",
            ),
        ),
    ]
