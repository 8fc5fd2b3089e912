from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.web.api import ApiView
from studies.core.permissions import access_study
from studies.registry import selectors, services
from studies.registry.downloads import build_version_response
from studies.registry.permissions import access_inference, access_version
from studies.registry.serializers import (
    EvaluationSerializer,
    InferenceSerializer,
    ModelVersionSerializer,
    PredictionList,
)
from studies.review.permissions import access_review_queue
from studies.runs.permissions import access_run
from studies.runs.schema import build_schema


class ModelVersionListView(ApiView):
    serializer_class = ModelVersionSerializer
    filterset_fields = ["name"]

    @extend_schema(responses=ModelVersionSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.build_page_response(
            access_study(self.user, pk).models.select_related("run__dataset")
        )


class ModelRegistrationView(ApiView):
    serializer_class = ModelVersionSerializer

    @extend_schema(responses={201: ModelVersionSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Register the model of run `pk` as the next version of `name`."""
        run = access_run(self.user, pk, write=True)
        version = services.register_model(run=run, actor=self.user, **self.parse_body())
        return self.build_response(version, created=True)


class ModelVersionDetailView(ApiView):
    serializer_class = ModelVersionSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_version(self.user, pk))


class ModelFileView(ApiView):
    @extend_schema(
        parameters=[
            OpenApiParameter("form", location="path", enum=[*services.MODEL_FORMATS, "card"])
        ],
        responses={
            (200, "application/octet-stream"): OpenApiTypes.BINARY,
            (200, "text/markdown"): OpenApiTypes.STR,
        },
    )
    def get(self, request: Request, pk: int, form: str) -> HttpResponseBase:
        """Download model `pk` in `form`: `safetensors`, `onnx`, an engine's `zip`, or `card`."""
        return build_version_response(access_version(self.user, pk), form, self.user)


class EvaluationListView(ApiView):
    serializer_class = EvaluationSerializer

    @extend_schema(responses=EvaluationSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.build_page_response(selectors.get_evaluations(access_version(self.user, pk)))

    @extend_schema(responses={201: EvaluationSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Request an evaluation of model `pk` on the unseen patients of a study hospital."""
        version = access_version(self.user, pk, write=True)
        evaluation = services.request_evaluation(
            version=version, actor=self.user, **self.parse_body()
        )
        return self.build_response(evaluation, created=True)


class InferenceListView(ApiView):
    serializer_class = InferenceSerializer

    @extend_schema(responses=InferenceSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        return self.build_page_response(
            selectors.get_inferences(access_review_queue(self.user, pk))
        )

    @extend_schema(responses={201: InferenceSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Request inference on the unlabelled images of hospital `pk`. Clinicians only."""
        hospital = access_review_queue(self.user, pk)
        versions = selectors.get_usable_versions(hospital)
        version = get_object_or_404(versions, pk=self.parse_body()["version_id"])
        inference = services.request_inference(version=version, hospital=hospital, actor=self.user)
        return self.build_response(inference, created=True)


class PredictionListView(ApiView):
    @extend_schema(responses={200: build_schema(PredictionList)})
    def get(self, request: Request, pk: int) -> Response:
        inference = access_inference(self.user, pk)
        return Response({"answers": services.read_predictions(inference, actor=self.user)})
