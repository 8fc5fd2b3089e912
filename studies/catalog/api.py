from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.hospitals.permissions import access_hospital
from federation.web.api import ApiView
from studies.catalog.indexing import request_index
from studies.catalog.selectors import get_hospital_overview
from studies.catalog.serializers import InventorySerializer


class InventoryView(ApiView):
    serializer_class = InventorySerializer

    def get(self, request: Request, pk: int) -> Response:
        """Return the image counts of hospital `pk`, by label and by reason code."""
        return self.build_response(get_hospital_overview(access_hospital(self.user, pk)))

    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        """Request a reindex of hospital `pk`."""
        hospital = access_hospital(self.user, pk)
        request_index(hospital=hospital, actor=self.user)
        return self.build_response(get_hospital_overview(hospital))
