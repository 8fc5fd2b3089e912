import re
from collections.abc import Callable

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from federation.common.errors import ConflictError
from federation.formats.results import RunDetails
from federation.web.api import IDEMPOTENCY_KEY_PARAMETER, ApiView
from federation.web.downloads import stream_model_response
from federation.web.errors import DOES_NOT_EXIST_CODE
from studies.core.permissions import access_study
from studies.datasets.permissions import access_dataset
from studies.runs import services
from studies.runs.models import Run
from studies.runs.permissions import access_run
from studies.runs.results import comparison
from studies.runs.results.curves import get_curve_points
from studies.runs.results.summary import get_run_details
from studies.runs.run_config import QUORUM_FIELDS
from studies.runs.schema import build_schema
from studies.runs.serializers import (
    CurvePointSerializer,
    LaunchSerializer,
    QuorumSerializer,
    RunSerializer,
    RunSummarySerializer,
)


class RunListView(ApiView):
    serializer_class = RunSummarySerializer
    filterset_fields = ["state", "mode", "preset", "engine"]

    @extend_schema(responses=RunSummarySerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.build_page_response(
            Run.objects.filter(dataset__study=access_study(self.user, pk))
        )


class RunLaunchView(ApiView):
    serializer_class = RunSerializer

    @extend_schema(
        request=LaunchSerializer,
        parameters=[IDEMPOTENCY_KEY_PARAMETER],
        responses={201: RunSerializer},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Launch a run on dataset `pk`. A request with an idempotency key is idempotent."""
        dataset = access_dataset(self.user, pk, write=True)
        settings = self.parse_body(LaunchSerializer)
        run = services.launch_run(
            dataset=dataset, actor=self.user, idempotency_key=self.idempotency_key, **settings
        )
        return self.build_response(run, created=True)


class RunDetailView(ApiView):
    serializer_class = RunSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_run(self.user, pk))


class RunCurvesView(ApiView):
    serializer_class = CurvePointSerializer
    pagination_class = None

    @extend_schema(responses=CurvePointSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return Response([point.to_json() for point in get_curve_points(access_run(self.user, pk))])


class RunResultsView(ApiView):
    @extend_schema(responses={200: build_schema(RunDetails)})
    def get(self, request: Request, pk: int) -> Response:
        """Return the metrics of run `pk` with intervals: by hospital and slice, mean and pooled."""
        run = access_run(self.user, pk)
        details = get_run_details(run)
        if not details:
            raise ConflictError(f"{run} has not completed.")
        return Response(details.to_json())


class RunComparisonView(ApiView):
    @extend_schema(
        parameters=[OpenApiParameter("run", many=True), OpenApiParameter("baseline", int)],
        responses=OpenApiTypes.OBJECT,
    )
    def get(self, request: Request, pk: int) -> Response:
        """Return the differing settings and paired metric gaps of run `pk` from run `baseline`."""
        query = request.query_params
        arms, baselines = comparison.parse_arms(access_study(self.user, pk), query)
        if not re.fullmatch(r"-?\d+", ",".join(query.getlist("baseline", ["0"]))):
            raise ValidationError({"baseline": ["Expected the id of one run."]})
        if len(arms) != len(set(query.getlist("run"))):
            message = f"Expected the ids of up to {comparison.MAX_ARM_COUNT} runs of this study."
            raise ValidationError({"run": [message]}, DOES_NOT_EXIST_CODE)
        return Response(
            {
                "settings": comparison.find_differing_settings(arms),
                "figures": comparison.build_records(arms, baselines),
            }
        )


class RunControlView(ApiView):
    """Cancel, pause or resume the run, depending on the route."""

    serializer_class = RunSerializer

    @extend_schema(request=None)
    def post(self, request: Request, pk: int, action: Callable[..., None]) -> Response:
        run = access_run(self.user, pk, write=True)
        action(run=run, actor=self.user)
        return self.build_response(run)


class RunQuorumView(ApiView):
    serializer_class = QuorumSerializer

    def put(self, request: Request, pk: int) -> Response:
        """Set the deadline and quorum of run `pk`. With neither, it waits for every hospital."""
        run = access_run(self.user, pk, write=True)
        fields = dict.fromkeys(QUORUM_FIELDS) | self.parse_body()
        services.update_quorum(run=run, actor=self.user, **fields)
        return self.build_response(run)


class RunModelView(ApiView):
    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> StreamingHttpResponse:
        """Download the best model of run `pk`: safetensors, or an engine's directory as ZIP."""
        run = access_run(self.user, pk)
        path, filename = services.export_model(run)
        return stream_model_response(path, filename=filename, subject=run, actor=self.user)
