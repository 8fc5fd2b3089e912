"""REST views for invitations. Each app with invitation types subclasses `InvitationsView`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.accounts import invitations
from federation.accounts.serializers import CreatedInvitationSerializer, InvitationSerializer
from federation.web.api import ApiView


class InvitationsView(ApiView):
    serializer_class = InvitationSerializer

    def list_invitations(self, scope: str, subject: Any) -> Response:
        return self.build_page_response(invitations.get_pending_invitations(scope, subject))

    def create_invitation(self, scope: str, subject: Any, serializer_class: Any) -> Response:
        fields = self.parse_body(serializer_class)
        created_invitation = invitations.create_invitation(
            invitation_type=f"{scope}.{fields['role']}",
            subject=subject,
            actor=self.user,
            email=fields["email"],
        )
        return Response(CreatedInvitationSerializer(created_invitation).data, status=201)


class InvitationDetailView(ApiView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, pk: int) -> Response:
        """Delete invitation `pk`, which invalidates its link."""
        invitations.withdraw_invitation(pk=pk, actor=self.user)
        return Response(status=204)
