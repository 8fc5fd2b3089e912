from rest_framework.request import Request
from rest_framework.response import Response

from federation.web.api import ApiView
from studies.core.permissions import access_study
from studies.harmonisation.report import build_harmonisation_report
from studies.harmonisation.serializers import HarmonisationReportSerializer
from studies.harmonisation.services import set_normalisation


class HarmonisationReportView(ApiView):
    serializer_class = HarmonisationReportSerializer

    def get(self, request: Request, pk: int) -> Response:
        """Return the per-hospital statistics and harmonisation findings of study `pk`."""
        return self.build_response(build_harmonisation_report(access_study(self.user, pk)))

    def put(self, request: Request, pk: int) -> Response:
        """Set the normalisation method of study `pk` for subsequently frozen datasets."""
        study = access_study(self.user, pk, write=True)
        set_normalisation(study=study, actor=self.user, **self.parse_body())
        return self.build_response(build_harmonisation_report(study))
