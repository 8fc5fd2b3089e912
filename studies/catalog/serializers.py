from rest_framework import serializers

from federation.jobs.models import Job
from studies.catalog.selectors import HospitalOverview


class IndexSerializer(serializers.ModelSerializer[Job]):
    explanation = serializers.CharField()
    state = serializers.CharField()

    class Meta:
        model = Job
        fields = ["state", "done", "total", "explanation"]
        extra_kwargs = {"done": {"source": "completed_count"}, "total": {"source": "total_count"}}


class InventorySerializer(serializers.Serializer[HospitalOverview]):
    counts = serializers.JSONField(source="inventory.stored_counts", allow_null=True)
    indexed_at = serializers.DateTimeField(source="inventory.indexed_at", allow_null=True)
    index = IndexSerializer(source="index_job", allow_null=True, help_text="The latest index job.")
