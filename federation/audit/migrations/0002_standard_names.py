import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_release_0_2_1")]

    operations = [
        # Set the table name first, so that renaming the model preserves the table and its triggers.
        migrations.AlterModelTable(name="departure", table="audit_departure"),
        migrations.RenameModel(old_name="Departure", new_name="EgressRecord"),
        migrations.RenameField(model_name="egressrecord", old_name="what", new_name="description"),
        migrations.AlterField(
            model_name="egressrecord",
            name="hospital",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="egress_records",
                to="hospitals.hospital",
            ),
        ),
    ]
