from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from federation.hospitals.models import Hospital
from federation.web.api import ApiView
from studies.core.permissions import access_study
from studies.curation.serializers import DecisionSerializer
from studies.review.image_labels import get_image_labels
from studies.review.leases import acquire_review_leases, renew_review_leases
from studies.review.permissions import access_image, access_review_queue
from studies.review.progress import compute_review_progress
from studies.review.selectors import get_pending_images
from studies.review.serializers import (
    BiradsCorrectionSerializer,
    ImageLabelsSerializer,
    LabelCorrectionSerializer,
    LeasesSerializer,
    QueueCursorSerializer,
    ReviewProgressSerializer,
    ReviewSerializer,
)
from studies.review.services import correct_label, review_image


class ReviewLeasesView(ApiView):
    serializer_class = LeasesSerializer

    @extend_schema(request=QueueCursorSerializer)
    def post(self, request: Request, pk: int) -> Response:
        """Lease the next available pending image of hospital `pk` for five minutes.

        Requires the clinician role.
        """
        hospital = access_review_queue(self.user, pk)
        cursor = self.parse_body(QueueCursorSerializer)
        images = acquire_review_leases(hospital=hospital, clinician=self.user, **cursor)
        return self._build_leases_response(hospital, [image.pk for image in images])

    def put(self, request: Request, pk: int) -> Response:
        """Renew the listed leases at hospital `pk` for five minutes, and release the others."""
        hospital = access_review_queue(self.user, pk)
        image_pks = renew_review_leases(
            hospital=hospital, clinician=self.user, image_pks=self.parse_body()["images"]
        )
        return self._build_leases_response(hospital, image_pks)

    def _build_leases_response(self, hospital: Hospital, image_pks: list[int]) -> Response:
        return self.build_response(
            {"images": image_pks, "waiting": get_pending_images(hospital).count()}
        )


class ImageReviewView(ApiView):
    serializer_class = DecisionSerializer

    @extend_schema(request=ReviewSerializer, responses={201: DecisionSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Record a keep or exclude decision on image `pk` for every study. Clinicians only."""
        image = access_image(self.user, pk)
        decision = review_image(image=image, actor=self.user, **self.parse_body(ReviewSerializer))
        return self.build_response(decision, created=True)


class LabelCorrectionView(ApiView):
    serializer_class = DecisionSerializer

    @extend_schema(responses=ImageLabelsSerializer)
    def get(self, request: Request, pk: int) -> Response:
        """Return the labels of image `pk` and the scope of a correction. Clinicians only."""
        labels = get_image_labels(access_image(self.user, pk), self.user)
        return Response(ImageLabelsSerializer(labels).data)

    @extend_schema(request=LabelCorrectionSerializer, responses={201: DecisionSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Correct one outcome's label for the breast and exam of image `pk`. Clinicians only."""
        image = access_image(self.user, pk)
        fields = self.parse_body(LabelCorrectionSerializer)
        decision = correct_label(image=image, actor=self.user, **fields)
        return self.build_response(decision, created=True)


class BiradsCorrectionView(ApiView):
    serializer_class = DecisionSerializer

    @extend_schema(request=BiradsCorrectionSerializer, responses={201: DecisionSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Correct the BI-RADS category for the breast and exam of image `pk`. Clinicians only."""
        image = access_image(self.user, pk)
        decision = correct_label(
            image=image, actor=self.user, **self.parse_body(BiradsCorrectionSerializer)
        )
        return self.build_response(decision, created=True)


class ReviewProgressView(ApiView):
    serializer_class = ReviewProgressSerializer
    pagination_class = None

    @extend_schema(responses=ReviewProgressSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """Return the pending and reviewed image counts of each hospital in study `pk`."""
        progress_rows = compute_review_progress(access_study(self.user, pk))
        return Response(self.get_serializer(progress_rows, many=True).data)
