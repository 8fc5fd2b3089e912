from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from federation.accounts.serializers import NewInvitationSerializer
from federation.audit.models import EgressRecord
from federation.hospitals.enrolment_instructions import EnrolmentInstructions
from federation.hospitals.models import ConnectionStatus, Hospital, Role


class HospitalSerializer(serializers.ModelSerializer[Hospital]):
    presence = serializers.ChoiceField(
        ConnectionStatus.choices, source="connection_status", read_only=True
    )
    block_reason = serializers.SerializerMethodField(help_text="Set while `presence` is blocked.")
    warnings = serializers.ListField(
        child=serializers.CharField(), source="worker_warnings", read_only=True
    )

    class Meta:
        model = Hospital
        read_only_fields = [
            "last_seen_at",
            "previews",
            "min_patients",
            "pipeline_version",
            "is_repository",
            "engines",
        ]
        fields = [
            "id",
            "name",
            "description",
            "presence",
            "block_reason",
            "warnings",
            *read_only_fields,
        ]

    def get_block_reason(self, hospital: Hospital) -> str | None:
        is_blocked = hospital.connection_status == ConnectionStatus.BLOCKED
        return hospital.block_reason if is_blocked else None


@extend_schema_serializer(component_name="Handover")
class EnrolmentInstructionsSerializer(serializers.Serializer[EnrolmentInstructions]):
    hospital = HospitalSerializer()
    token = serializers.CharField()
    expires_at = serializers.DateTimeField()
    commands = serializers.ListField(child=serializers.CharField())
    install = serializers.CharField()
    offline_install = serializers.ListField(child=serializers.CharField())
    firewall = serializers.ListField(child=serializers.CharField())
    hardware = serializers.CharField()


class HospitalInvitationSerializer(NewInvitationSerializer):
    role = serializers.ChoiceField(Role.choices)


@extend_schema_serializer(component_name="Departure")
class EgressRecordSerializer(serializers.ModelSerializer[EgressRecord]):
    class Meta:
        model = EgressRecord
        fields = ["id", "at", "kind", "what", "size", "job", "study", "run"]
        extra_kwargs = {"what": {"source": "description"}}
