from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from studies.datasets.comparison import DatasetComparison, PartitionChange, SettingChange
from studies.datasets.models import FREEZE_FIELDS, Dataset, DatasetPartition


@extend_schema_serializer(component_name="Part")
class DatasetPartitionSerializer(serializers.ModelSerializer[DatasetPartition]):
    name = serializers.CharField(source="hospital.name")

    class Meta:
        model = DatasetPartition
        fields = ["hospital", "name", "test_only", "counts", "lost"]
        extra_kwargs = {"lost": {"source": "missing_image_count"}}


class DatasetSerializer(serializers.ModelSerializer[Dataset]):
    parts = DatasetPartitionSerializer(many=True, read_only=True, source="partitions")

    class Meta:
        model = Dataset
        read_only_fields = [
            "study",
            "version",
            "content_hash",
            "normalisation",
            "rules",
            "pipeline_version",
            "input_size",
            "undecided",
            "frozen_at",
        ]
        fields = ["id", *FREEZE_FIELDS, *read_only_fields, "parts"]
        extra_kwargs = {"undecided": {"source": "undecided_image_count"}}


class ReadinessSerializer(serializers.Serializer[dict[str, list[str]]]):
    problems = serializers.ListField(child=serializers.CharField())


@extend_schema_serializer(component_name="Setting")
class SettingChangeSerializer(serializers.Serializer[SettingChange]):
    name = serializers.CharField()
    before = serializers.CharField()
    after = serializers.CharField()


@extend_schema_serializer(component_name="Change")
class PartitionChangeSerializer(serializers.Serializer[PartitionChange]):
    hospital = serializers.CharField()
    before = serializers.IntegerField(source="diff.before_count")
    after = serializers.IntegerField(source="diff.after_count")
    added = serializers.IntegerField(source="diff.added_count")
    removed = serializers.IntegerField(source="diff.removed_count")
    relabelled = serializers.IntegerField(source="diff.relabelled_count")
    moved = serializers.IntegerField(source="diff.moved_count")


@extend_schema_serializer(component_name="Comparison")
class DatasetComparisonSerializer(serializers.Serializer[DatasetComparison]):
    settings = SettingChangeSerializer(
        many=True, source="setting_changes", help_text="Only those that differ."
    )
    hospitals = PartitionChangeSerializer(many=True, source="partition_changes")
