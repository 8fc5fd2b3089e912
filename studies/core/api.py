from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.accounts.api import InvitationsView
from federation.accounts.permissions import require_coordinator
from federation.accounts.serializers import CreatedInvitationSerializer, InvitationSerializer
from federation.hospitals.models import Role
from federation.hospitals.permissions import access_hospital
from federation.web.api import ApiView
from studies.core import members, services
from studies.core.permissions import (
    access_member,
    access_participation,
    access_study,
    get_visible_studies,
)
from studies.core.serializers import (
    AcceptanceSerializer,
    MemberSerializer,
    ParticipationSerializer,
    StudyHospitalsSerializer,
    StudyInvitationSerializer,
    StudyOfferSerializer,
    StudySerializer,
)


class StudyListView(ApiView):
    serializer_class = StudySerializer
    filterset_fields = {"name": ["exact", "icontains"]}

    @extend_schema(operation_id="studies_list", responses=StudySerializer(many=True))
    def get(self, request: Request) -> Response:
        studies = get_visible_studies(self.user).prefetch_related("participations__hospital")
        return self.build_page_response(studies)

    @extend_schema(responses={201: StudySerializer})
    def post(self, request: Request) -> Response:
        require_coordinator(self.user)
        fields = self.parse_body()
        hospitals = fields.pop("participations")
        study = services.create_study(hospitals=hospitals, actor=self.user, **fields)
        return self.build_response(study, created=True)


class StudyDetailView(ApiView):
    serializer_class = StudySerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_study(self.user, pk))


class StudyHospitalsView(ApiView):
    serializer_class = StudyHospitalsSerializer

    def put(self, request: Request, pk: int) -> Response:
        """Set the hospitals of study `pk`, and the `test_only` flag of each."""
        study = access_study(self.user, pk, write=True)
        hospitals = self.parse_body()["participations"]
        services.set_study_hospitals(study=study, hospitals=hospitals, actor=self.user)
        return self.build_response(study)


class StudyOfferListView(ApiView):
    serializer_class = StudyOfferSerializer

    @extend_schema(responses=StudyOfferSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """List the studies that request hospital `pk`, with their terms. Steward only."""
        hospital = access_hospital(self.user, pk, role=Role.STEWARD)
        return self.build_page_response(hospital.participations.select_related("study__created_by"))


class AcceptStudyView(ApiView):
    serializer_class = ParticipationSerializer

    @extend_schema(request=AcceptanceSerializer)
    def post(self, request: Request, hospital: int, study: int) -> Response:
        """Accept `study` for `hospital`. Requires the steward role."""
        participation = access_participation(self.user, hospital_id=hospital, study_id=study)
        fields = self.parse_body(AcceptanceSerializer)
        services.accept_study(participation=participation, actor=self.user, **fields)
        return self.build_response(participation)


class LeaveStudyView(ApiView):
    serializer_class = ParticipationSerializer

    @extend_schema(request=None)
    def post(self, request: Request, hospital: int, study: int) -> Response:
        """Leave or decline `study` for `hospital`. Requires the steward role."""
        participation = access_participation(self.user, hospital_id=hospital, study_id=study)
        services.leave_study(participation=participation, actor=self.user)
        return self.build_response(participation)


class MemberListView(ApiView):
    serializer_class = MemberSerializer

    @extend_schema(responses=MemberSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        memberships = access_study(self.user, pk).members.select_related("user")
        return self.build_page_response(memberships.order_by("pk"))


class MemberDetailView(ApiView):
    serializer_class = MemberSerializer

    def put(self, request: Request, pk: int, member: int) -> Response:
        """Set the role of `member` in study `pk`."""
        membership = access_member(self.user, study_id=pk, member_id=member)
        members.change_role(member=membership, actor=self.user, **self.parse_body())
        return self.build_response(membership)

    def delete(self, request: Request, pk: int, member: int) -> Response:
        membership = access_member(self.user, study_id=pk, member_id=member)
        members.remove_member(member=membership, actor=self.user)
        return Response(status=204)


class StudyInvitationListView(InvitationsView):
    @extend_schema(responses=InvitationSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.list_invitations("study", access_study(self.user, pk, write=True))

    @extend_schema(request=StudyInvitationSerializer, responses={201: CreatedInvitationSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Create an invitation to study `pk` for a viewer or another coordinator."""
        study = access_study(self.user, pk, write=True)
        return self.create_invitation("study", study, StudyInvitationSerializer)
