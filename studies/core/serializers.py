from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from federation.accounts.serializers import NewInvitationSerializer
from federation.common.errors import ConflictError
from studies.core.models import Participation, Study, StudyMember, StudyRole
from studies.core.services import TestOnlyByHospital
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES


class ParticipationSerializer(serializers.ModelSerializer[Participation]):
    name = serializers.CharField(source="hospital.name", read_only=True)

    class Meta:
        model = Participation
        fields = ["hospital", "name", "test_only", "accepted_at", "left_at"]
        read_only_fields = ["accepted_at", "left_at"]


class StudyOfferSerializer(serializers.ModelSerializer[Participation]):
    name = serializers.CharField(source="study.name")
    description = serializers.CharField(source="study.description")
    coordinator = serializers.CharField(source="study.created_by")
    outcome = serializers.CharField(source="study.outcome_name")
    terms = serializers.CharField(source="terms_digest", help_text="Pass this to `accept/`.")

    class Meta:
        model = Participation
        fields = [
            "study",
            "name",
            "description",
            "coordinator",
            "outcome",
            "test_only",
            "terms",
            "accepted_at",
            "left_at",
        ]


class AcceptanceSerializer(serializers.Serializer[Participation]):
    terms = serializers.CharField(
        source="terms_digest",
        required=False,
        max_length=64,
        help_text="From `hospitals/ID/studies/`. Required if a test-only offer became training.",
    )


@extend_schema_serializer(component_name="Choice")
class StudyHospitalsSerializer(serializers.Serializer[Study]):
    hospitals = ParticipationSerializer(many=True, source="participations")

    def validate_hospitals(self, entries: list[dict[str, Any]]) -> TestOnlyByHospital:
        test_only = {entry["hospital"]: entry.get("test_only", False) for entry in entries}
        if len(test_only) < len(entries):
            raise ConflictError("hospitals contains a duplicate. List each hospital once.")
        return test_only


@extend_schema_serializer(component_name="Study")  # Overrides the inherited component name.
class StudySerializer(StudyHospitalsSerializer, serializers.ModelSerializer[Study]):
    class Meta:
        model = Study
        fields = ["id", "name", "description", "created_at", "hospitals"]

    def get_fields(self) -> dict[str, Any]:
        outcome = serializers.ChoiceField(
            list(OUTCOMES), source="outcome_name", default=DEFAULT_OUTCOME.name
        )
        return super().get_fields() | {"outcome": outcome}


class MemberSerializer(serializers.ModelSerializer[StudyMember]):
    user = serializers.CharField(read_only=True)

    class Meta:
        model = StudyMember
        fields = ["id", "user", "role"]


class StudyInvitationSerializer(NewInvitationSerializer):
    role = serializers.ChoiceField(StudyRole.choices)
