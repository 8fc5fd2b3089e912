from base64 import b64encode
from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from federation.protocol import MAX_PREVIEWS
from studies.catalog.models import Image
from studies.curation.models import DECISION_REASON_LABELS, Decision, DecisionAction, Rules
from studies.curation.previews import Preview
from studies.curation.rules import RULE_FIELDS, list_rule_fields
from studies.curation.selection import SelectionCounts, get_image_status
from training.outcomes import DEFAULT_OUTCOME, Outcome


@extend_schema_serializer(component_name="Tally")
class SelectionCountsSerializer(serializers.Serializer[SelectionCounts]):
    hospital = serializers.CharField()
    images = serializers.IntegerField(source="image_count")
    excluded = serializers.DictField(
        source="rejected_counts", child=serializers.IntegerField(), help_text="By cause."
    )
    flagged = serializers.DictField(
        source="flagged_counts", child=serializers.IntegerField(), help_text="By cause."
    )
    included = serializers.DictField(
        source="included_by_label", child=serializers.IntegerField(), help_text="By label."
    )


def _get_context_outcome(serializer: serializers.Serializer[Any]) -> Outcome:
    """Return the outcome in the context of `serializer`; the default for the OpenAPI schema."""
    outcome: Outcome = serializer.context.get("outcome", DEFAULT_OUTCOME)
    return outcome


def _build_code_field(source: str) -> serializers.IntegerField:
    return serializers.IntegerField(source=source, min_value=0, allow_null=True, required=False)


class ImageSerializer(serializers.ModelSerializer[Image]):
    # The fields of the code and the corrected code are named after the study's outcome.

    status = serializers.SerializerMethodField()
    cause = serializers.CharField(
        source="exclusion_reason", help_text="Why it is out of the study; empty if it is in."
    )
    trains_as = serializers.IntegerField(source="label", allow_null=True)
    reasons = serializers.SerializerMethodField()

    class Meta:
        model = Image
        fields = [
            "id",
            "status",
            "cause",
            "trains_as",
            "reasons",
            "pseudonym",
            "exam",
            "patient",
            "side",
            "view",
            "scanner_make",
            "scanner_model",
            "rows",
            "columns",
            "spacing",
            "measures",
            "verdict",
            "reviewed_at",
            "hospital",
        ]
        extra_kwargs = {
            "side": {"source": "laterality"},
            "view": {"source": "view_position"},
            "verdict": {"source": "review_reason"},
        }

    def get_fields(self) -> dict[str, Any]:
        name = _get_context_outcome(self).name
        return super().get_fields() | {
            name: _build_code_field(f"codes.{name}"),
            f"corrected_{name}": _build_code_field(f"corrected_codes.{name}"),
        }

    def get_reasons(self, image: Image) -> list[str]:
        return list(image.get_reasons(_get_context_outcome(self)))

    def get_status(self, image: Any) -> str:
        return get_image_status(image.exclusion_reason)


class RulesSerializer(serializers.ModelSerializer[Rules]):
    class Meta:
        model = Rules
        fields = RULE_FIELDS

    def get_field_names(self, declared_fields: Any, info: Any) -> list[str]:
        return list_rule_fields(_get_context_outcome(self))


class DecisionSerializer(serializers.ModelSerializer[Decision]):
    by = serializers.CharField()
    undone_by = serializers.CharField(allow_null=True)

    class Meta:
        model = Decision
        fields = [
            "id",
            "by",
            "undone_by",
            "action",
            "ground",
            "note",
            "basis",
            "size",
            "at",
            "undone_at",
            "study",
        ]
        extra_kwargs = {
            "ground": {"source": "reason", "label": "Reason"},
            "size": {"source": "image_count"},
        }

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {DEFAULT_OUTCOME.name: _build_code_field("code")}

    def to_representation(self, decision: Decision) -> dict[str, Any]:
        """Serialise `decision`, with a correction's code under the name of its outcome."""
        data = super().to_representation(decision)
        if decision.outcome_name:
            data[decision.outcome_name] = data.pop(DEFAULT_OUTCOME.name)
        return data


def build_image_ids_field(max_length: int) -> serializers.ListField:
    id_field = serializers.IntegerField(min_value=1, max_value=2**63 - 1)
    return serializers.ListField(child=id_field, max_length=max_length)


class NewDecisionSerializer(serializers.Serializer[None]):
    images = build_image_ids_field(10_000)
    action = serializers.ChoiceField(
        [DecisionAction.KEEP, DecisionAction.EXCLUDE, DecisionAction.REVIEW]
    )
    ground = serializers.ChoiceField(list(DECISION_REASON_LABELS), source="reason")
    note = serializers.CharField(max_length=300, allow_blank=True, default="")


@extend_schema_serializer(component_name="PreviewsWanted")
class PreviewRequestSerializer(serializers.Serializer[None]):
    images = build_image_ids_field(MAX_PREVIEWS)


class PreviewSerializer(serializers.Serializer[Preview]):
    image = serializers.IntegerField(source="image.pk")
    png = serializers.SerializerMethodField(help_text="In base64.")
    why_not = serializers.CharField(source="unavailable_reason")

    def get_png(self, preview: Preview) -> str | None:
        return b64encode(preview.png).decode() if preview.png else None
