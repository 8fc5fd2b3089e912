from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.accounts.api import InvitationsView
from federation.accounts.permissions import require_coordinator
from federation.accounts.serializers import CreatedInvitationSerializer, InvitationSerializer
from federation.hospitals import services
from federation.hospitals.models import Role
from federation.hospitals.permissions import access_hospital, get_visible_hospitals
from federation.hospitals.serializers import (
    EgressRecordSerializer,
    EnrolmentInstructionsSerializer,
    HospitalInvitationSerializer,
    HospitalSerializer,
)
from federation.web.api import ApiView


class HospitalListView(ApiView):
    serializer_class = HospitalSerializer
    filterset_fields = {"name": ["exact", "icontains"], "is_repository": ["exact"]}

    @extend_schema(operation_id="hospitals_list", responses=HospitalSerializer(many=True))
    def get(self, request: Request) -> Response:
        return self.build_page_response(get_visible_hospitals(self.user))

    @extend_schema(responses={201: EnrolmentInstructionsSerializer})
    def post(self, request: Request) -> Response:
        """Register a hospital. The response contains its single-use enrolment token."""
        require_coordinator(self.user)
        instructions = services.register_hospital(**self.parse_body(), actor=self.user)
        return Response(EnrolmentInstructionsSerializer(instructions).data, status=201)


class HospitalDetailView(ApiView):
    serializer_class = HospitalSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_hospital(self.user, pk))


class EnrolmentTokenView(ApiView):
    serializer_class = EnrolmentInstructionsSerializer

    @extend_schema(request=None, responses={201: EnrolmentInstructionsSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Issue a single-use enrolment token for hospital `pk`, replacing any unused token."""
        hospital = access_hospital(self.user, pk, manage=True)
        instructions = services.issue_token(hospital=hospital, actor=self.user)
        return self.build_response(instructions, created=True)


class HospitalRevocationView(ApiView):
    serializer_class = HospitalSerializer

    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Revoke the worker credentials of hospital `pk` until the hospital enrols again."""
        hospital = access_hospital(self.user, pk, manage=True)
        services.revoke_hospital(hospital=hospital, actor=self.user)
        return self.build_response(hospital)


class HospitalInvitationsView(InvitationsView):
    @extend_schema(responses=InvitationSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.list_invitations("hospital", access_hospital(self.user, pk, role=Role.STEWARD))

    @extend_schema(
        request=HospitalInvitationSerializer, responses={201: CreatedInvitationSerializer}
    )
    def post(self, request: Request, pk: int) -> Response:
        """Invite a clinician or a steward to hospital `pk`. Requires its steward role."""
        hospital = access_hospital(self.user, pk, role=Role.STEWARD)
        return self.create_invitation("hospital", hospital, HospitalInvitationSerializer)


class EgressRecordListView(ApiView):
    serializer_class = EgressRecordSerializer

    @extend_schema(responses=EgressRecordSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """List the egress records of hospital `pk`, newest first. Requires its steward role."""
        hospital = access_hospital(self.user, pk, role=Role.STEWARD)
        return self.build_page_response(hospital.egress_records.all())
