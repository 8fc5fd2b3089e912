from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from federation.common.errors import ConflictError
from studies.curation.models import DECISION_REASON_LABELS, CorrectionBasis
from studies.curation.serializers import build_image_ids_field
from studies.review.image_labels import CorrectionScope, ImageLabels
from studies.review.progress import ReviewProgress
from training.outcomes import BIRADS, OUTCOMES


@extend_schema_serializer(component_name="Claims")
class LeasesSerializer(serializers.Serializer[dict[str, Any]]):
    images = build_image_ids_field(10)
    waiting = serializers.IntegerField(read_only=True, help_text="At the whole hospital.")


@extend_schema_serializer(component_name="Next")
class QueueCursorSerializer(serializers.Serializer[None]):
    after = serializers.IntegerField(min_value=0, max_value=2**63 - 1, default=0, source="after_id")


class FingerprintSerializer(serializers.Serializer[None]):
    fingerprint = serializers.CharField(
        max_length=32,
        default="",
        allow_blank=True,
        help_text="From `GET images/ID/label/`. The default is the image's state at your claim.",
    )


class ReviewSerializer(FingerprintSerializer):
    ground = serializers.ChoiceField(
        list(DECISION_REASON_LABELS), source="reason", help_text="The first two keep the image."
    )


class CorrectionBasisSerializer(FingerprintSerializer):
    basis = serializers.ChoiceField([CorrectionBasis.ORIGINAL, CorrectionBasis.REPORT])


class LabelCorrectionSerializer(CorrectionBasisSerializer):
    value = serializers.CharField(help_text="The name of one of the outcome's classes or codes.")

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"outcome": serializers.ChoiceField(list(OUTCOMES))}

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        outcome = OUTCOMES[fields["outcome"]]
        for code, name in outcome.code_names.items():
            if name.casefold() == fields["value"].casefold():
                return {
                    "outcome": outcome,
                    "code": code,
                    "basis": fields["basis"],
                    "fingerprint": fields["fingerprint"],
                }
        raise ConflictError(f"value is {fields['value']!r}; expected {outcome.code_range}.")


@extend_schema_serializer(component_name="Correction")
class BiradsCorrectionSerializer(CorrectionBasisSerializer):
    birads = serializers.IntegerField(
        min_value=min(BIRADS.code_names), max_value=max(BIRADS.code_names)
    )

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            "outcome": BIRADS,
            "code": fields["birads"],
            "basis": fields["basis"],
            "fingerprint": fields["fingerprint"],
        }


class CorrectionScopeSerializer(serializers.Serializer[CorrectionScope]):
    outcome = serializers.CharField(source="outcome.name")
    value = serializers.CharField(allow_null=True, help_text="The image's current label.")
    disputed = serializers.BooleanField(source="is_disputed")
    images = serializers.ListField(
        child=serializers.IntegerField(),
        source="image_ids",
        help_text="The images that a correction covers.",
    )


class ImageLabelsSerializer(serializers.Serializer[ImageLabels]):
    fingerprint = serializers.CharField()
    labels = CorrectionScopeSerializer(many=True, source="scopes")


@extend_schema_serializer(component_name="Progress")
class ReviewProgressSerializer(serializers.Serializer[ReviewProgress]):
    hospital = serializers.CharField()
    waiting = serializers.IntegerField(source="pending_count")
    kept = serializers.IntegerField(source="kept_count")
    excluded = serializers.IntegerField(source="excluded_count")
    corrected = serializers.IntegerField(source="corrected_count")
    has_clinician = serializers.BooleanField()
