import django.db.models.deletion
from django.db import migrations, models

# The keys of the cached JSON differ between the two schemas. Rows are recomputed on demand.
CLEAR_CACHE = "DELETE FROM harmonisation_hospitalstatisticscache"


class Migration(migrations.Migration):
    dependencies = [("harmonisation", "0001_release_0_2_1")]

    operations = [
        migrations.RemoveConstraint("storedfigures", "drawn_once"),
        migrations.RenameModel("StoredFigures", "HospitalStatisticsCache"),
        migrations.RenameField("hospitalstatisticscache", "stamp", "cache_key"),
        migrations.RenameField("hospitalstatisticscache", "figures", "statistics_json"),
        migrations.AlterField(
            "hospitalstatisticscache",
            "cache_key",
            models.CharField(help_text="SHA-256 of the statistics' inputs.", max_length=64),
        ),
        migrations.AlterField(
            "hospitalstatisticscache",
            "study",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="statistics_cache",
                to="core.study",
            ),
        ),
        migrations.AddConstraint(
            "hospitalstatisticscache",
            models.UniqueConstraint(fields=("study", "hospital"), name="statistics_cache_unique"),
        ),
        migrations.RunSQL(CLEAR_CACHE, reverse_sql=CLEAR_CACHE),
    ]
