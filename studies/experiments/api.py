from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.web.api import IDEMPOTENCY_KEY_PARAMETER, ApiView
from studies.core.permissions import access_study
from studies.datasets.permissions import access_dataset
from studies.experiments import services
from studies.experiments.permissions import access_experiment
from studies.experiments.serializers import (
    ExperimentSerializer,
    ExperimentSummarySerializer,
    PaperSerializer,
)
from studies.runs.serializers import LaunchSerializer


class ExperimentListView(ApiView):
    serializer_class = ExperimentSummarySerializer

    @extend_schema(responses=ExperimentSummarySerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.build_page_response(access_study(self.user, pk).experiments.all())


class PaperExperimentView(ApiView):
    serializer_class = ExperimentSerializer

    @extend_schema(
        request=PaperSerializer,
        parameters=[IDEMPOTENCY_KEY_PARAMETER],
        responses={201: ExperimentSerializer},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Launch the paper's experiment on dataset `pk`."""
        dataset, fields = (
            access_dataset(self.user, pk, write=True),
            self.parse_body(PaperSerializer),
        )
        experiment = services.launch_paper_experiment(
            dataset=dataset, actor=self.user, idempotency_key=self.idempotency_key, **fields
        )
        return self.build_response(experiment, created=True)


class CrossValidationView(ApiView):
    serializer_class = ExperimentSerializer

    @extend_schema(
        request=LaunchSerializer,
        parameters=[IDEMPOTENCY_KEY_PARAMETER],
        responses={201: ExperimentSerializer},
    )
    def post(self, request: Request, pk: int) -> Response:
        """Launch one run with the posted settings for each of the five folds of dataset `pk`."""
        dataset, fields = (
            access_dataset(self.user, pk, write=True),
            self.parse_body(LaunchSerializer),
        )
        experiment = services.launch_cross_validation(
            dataset=dataset, actor=self.user, idempotency_key=self.idempotency_key, **fields
        )
        return self.build_response(experiment, created=True)


class ExperimentDetailView(ApiView):
    serializer_class = ExperimentSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_experiment(self.user, pk))


class ExperimentCancelView(ApiView):
    serializer_class = ExperimentSerializer

    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        experiment = access_experiment(self.user, pk, write=True)
        services.cancel_experiment(experiment=experiment, actor=self.user)
        return self.build_response(experiment)
