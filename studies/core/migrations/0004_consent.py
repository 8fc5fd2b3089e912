from typing import Any

from django.db import migrations, models


def record_test_only_terms(apps: Any, schema_editor: Any) -> None:
    participations = apps.get_model("core", "Participation").objects
    participations.filter(test_only=True).update(accepted_test_only=True)
    offers = set(participations.filter(test_only=True).values_list("study", "hospital"))
    hospital_ids = dict(apps.get_model("hospitals", "Hospital").objects.values_list("name", "pk"))
    records = apps.get_model("audit", "AuditRecord").objects.filter(action="study.hospitals_chosen")
    for study_id, details in records.values_list("study", "details"):
        for name, test_only in details["test_only"].items():
            if test_only and name in hospital_ids:
                offers.add((study_id, hospital_ids[name]))
    for study in apps.get_model("core", "Study").objects.all():
        study.test_only_offers.set(pk for study_id, pk in offers if study_id == study.pk)


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_standard_names"),
        ("core", "0003_outcomes"),
        ("hospitals", "0002_consent"),
    ]

    operations = [
        migrations.AddField(
            model_name="participation",
            name="accepted_test_only",
            field=models.BooleanField(
                default=False, help_text="The value of `test_only` at the last acceptance."
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="test_only_offers",
            field=models.ManyToManyField(
                help_text="The hospitals that were ever asked only to test.",
                related_name="+",
                to="hospitals.hospital",
            ),
        ),
        migrations.RunPython(record_test_only_terms),
    ]
