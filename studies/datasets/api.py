from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.web.api import ApiView
from studies.core.permissions import access_study
from studies.datasets.comparison import compare_datasets
from studies.datasets.permissions import access_dataset, access_dataset_pair
from studies.datasets.readiness import validate_training_readiness
from studies.datasets.serializers import (
    DatasetComparisonSerializer,
    DatasetSerializer,
    ReadinessSerializer,
)
from studies.datasets.services import freeze_dataset


class DatasetListView(ApiView):
    serializer_class = DatasetSerializer
    filterset_fields = ["content_hash", "curated", "harmonised"]

    @extend_schema(responses=DatasetSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        datasets = access_study(self.user, pk).datasets
        return self.build_page_response(datasets.prefetch_related("partitions__hospital"))

    @extend_schema(responses={200: DatasetSerializer, 201: DatasetSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Freeze a dataset of study `pk`. Return an existing identical version with status 200."""
        study = access_study(self.user, pk, write=True)
        dataset, is_new = freeze_dataset(study=study, actor=self.user, **self.parse_body())
        return self.build_response(dataset, created=is_new)


class DatasetDetailView(ApiView):
    serializer_class = DatasetSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(access_dataset(self.user, pk))


class DatasetComparisonView(ApiView):
    serializer_class = DatasetComparisonSerializer

    def get(self, request: Request, pk: int, other: int) -> Response:
        """Return the differences from dataset `other` to dataset `pk`."""
        before, after = access_dataset_pair(self.user, other, pk)
        return self.build_response(compare_datasets(before, after))


class DatasetReadinessView(ApiView):
    serializer_class = ReadinessSerializer

    def get(self, request: Request, pk: int) -> Response:
        """Return the unmet preconditions for launching a run on dataset `pk`."""
        dataset = access_dataset(self.user, pk)
        return self.build_response({"problems": validate_training_readiness(dataset)})
