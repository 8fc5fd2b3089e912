from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from studies.core.models import NORMALISATION_LABELS
from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.hospital_statistics import HospitalStatistics
from studies.harmonisation.report import HarmonisationReport


@extend_schema_serializer(component_name="Finding")
class HarmonisationFindingSerializer(serializers.Serializer[HarmonisationFinding]):
    code = serializers.CharField()
    level = serializers.ChoiceField(list(Severity), source="severity")
    hospital = serializers.CharField()
    title = serializers.CharField()
    evidence = serializers.CharField()
    advice = serializers.CharField()


def _build_fractions_field(source: str) -> serializers.DictField:
    return serializers.DictField(child=serializers.FloatField(), source=source)


@extend_schema_serializer(component_name="Portrait")
class HospitalStatisticsSerializer(serializers.Serializer[HospitalStatistics]):
    hospital = serializers.CharField()
    images = serializers.IntegerField(source="image_count")
    patients = serializers.IntegerField(source="patient_count")
    size = serializers.ListField(
        child=serializers.IntegerField(), source="median_shape", help_text="Rows and columns."
    )
    spacings = serializers.ListField(
        child=serializers.FloatField(),
        source="pixel_spacings",
        allow_null=True,
        help_text="In mm, before and after.",
    )
    breast_area = serializers.FloatField()
    input_area = serializers.FloatField()
    scanners = _build_fractions_field("scanner_fractions")
    views = _build_fractions_field("view_fractions")
    classes = _build_fractions_field("class_fractions")
    profile = serializers.JSONField(source="histograms.model_dump", allow_null=True)


@extend_schema_serializer(component_name="Survey")
class HarmonisationReportSerializer(serializers.Serializer[HarmonisationReport]):
    normalisation = serializers.ChoiceField(list(NORMALISATION_LABELS))
    hospitals = HospitalStatisticsSerializer(
        many=True, read_only=True, source="hospital_statistics"
    )
    findings = HarmonisationFindingSerializer(many=True, read_only=True)
