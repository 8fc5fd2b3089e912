from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from federation.accounts.invitations import CreatedInvitation
from federation.accounts.models import Invitation


class InvitationSerializer(serializers.ModelSerializer[Invitation]):
    role = serializers.CharField()

    class Meta:
        model = Invitation
        fields = ["id", "role", "email", "expires_at"]


class NewInvitationSerializer(serializers.Serializer[None]):
    email = serializers.EmailField(max_length=254, allow_blank=True, default="")


@extend_schema_serializer(component_name="Invited")
class CreatedInvitationSerializer(serializers.Serializer[CreatedInvitation]):
    id = serializers.IntegerField()
    link = serializers.CharField(help_text="It works once, and is shown only now.")
    expires_at = serializers.DateTimeField()
    sent_to = serializers.CharField(help_text="Empty if no mail was sent.")
