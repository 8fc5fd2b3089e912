from rest_framework import serializers

from federation.audit.models import AuditRecord


class AuditSerializer(serializers.ModelSerializer[AuditRecord]):
    actor = serializers.CharField(allow_null=True)

    class Meta:
        model = AuditRecord
        fields = [
            "id",
            "actor",
            "at",
            "action",
            "subject_type",
            "subject_id",
            "subject_name",
            "study",
            "hospital",
            "details",
        ]
