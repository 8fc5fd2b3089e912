from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.audit_search.filters import AuditFilter
from federation.audit_search.permissions import get_visible_records
from federation.audit_search.serializers import AuditSerializer
from federation.web.api import ApiView


class AuditRecordListView(ApiView):
    serializer_class = AuditSerializer
    filterset_class = AuditFilter

    @extend_schema(responses=AuditSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the audit records that the authenticated user may read, newest first."""
        return self.build_page_response(get_visible_records(self.user))
