import re
from typing import Any

from django.db.models import QuerySet
from django.utils.cache import add_never_cache_headers
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response

from federation.web.api import ApiView
from federation.web.errors import DOES_NOT_EXIST_CODE
from studies.catalog.models import Image
from studies.core.models import Study
from studies.core.permissions import access_study
from studies.curation.decisions import record_decision, undo_decision
from studies.curation.filters import DecisionFilter, ImageFilter, build_image_filters
from studies.curation.pagination import FilteredImageSequence
from studies.curation.permissions import access_decision
from studies.curation.previews import fetch_previews
from studies.curation.rules import get_study_rules, update_rules
from studies.curation.selection import Selection, get_study_images
from studies.curation.serializers import (
    DecisionSerializer,
    ImageSerializer,
    NewDecisionSerializer,
    PreviewRequestSerializer,
    PreviewSerializer,
    RulesSerializer,
    SelectionCountsSerializer,
)
from training.outcomes import DEFAULT_OUTCOME, Outcome


class StudyOutcomeView(ApiView):
    # Its serializer's fields depend on the outcome of the study that `load_study` returned.

    outcome: Outcome = DEFAULT_OUTCOME

    def load_study(self, pk: int, *, write: bool = False) -> Study:
        study = access_study(self.user, pk, write=write)
        self.outcome = study.outcome
        return study

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "outcome": self.outcome}


class SelectionCountsView(ApiView):
    serializer_class = SelectionCountsSerializer
    pagination_class = None

    @extend_schema(responses=SelectionCountsSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """Return the included and excluded image counts of study `pk`, by hospital and reason."""
        hospital_counts = Selection(access_study(self.user, pk)).hospital_counts
        return Response(self.get_serializer(hospital_counts, many=True).data)


class RulesView(StudyOutcomeView):
    serializer_class = RulesSerializer

    def get(self, request: Request, pk: int) -> Response:
        return self.build_response(get_study_rules(self.load_study(pk)))

    def patch(self, request: Request, pk: int) -> Response:
        """Update the rules of study `pk` that the request body names. Others are unchanged."""
        study = self.load_study(pk, write=True)
        return self.build_response(update_rules(study=study, actor=self.user, **self.parse_body()))


class DecisionListView(ApiView):
    serializer_class = DecisionSerializer
    filterset_class = DecisionFilter

    @extend_schema(responses=DecisionSerializer(many=True))
    def get(self, request: Request, pk: int) -> Response:
        """List the coordinators' decisions in study `pk`, newest first."""
        decisions = access_study(self.user, pk).decisions.select_related("by", "undone_by")
        return self.build_page_response(decisions)

    @extend_schema(request=NewDecisionSerializer, responses={201: DecisionSerializer})
    def post(self, request: Request, pk: int) -> Response:
        """Exclude images from study `pk`, restore them (`keep`), or request their review."""
        study = access_study(self.user, pk, write=True)
        fields = self.parse_body(NewDecisionSerializer)
        images = _get_images_by_id(study, fields.pop("images"))
        decision = record_decision(images=images, study=study, actor=self.user, **fields)
        return self.build_response(decision, created=True)


class UndoDecisionView(ApiView):
    serializer_class = DecisionSerializer

    @extend_schema(request=None)
    def post(self, request: Request, pk: int) -> Response:
        decision = access_decision(self.user, pk)
        undo_decision(decision=decision, actor=self.user)
        return self.build_response(decision)


def _build_image_filter_parameters() -> list[OpenApiParameter]:
    parameters = []
    for name, field_filter in build_image_filters(DEFAULT_OUTCOME).items():
        value_type = int if name == "hospital" else str
        choices = [value for value, _ in field_filter.extra.get("choices", [])]
        parameters.append(OpenApiParameter(name, value_type, enum=choices or None))
    return parameters


class ImageListView(StudyOutcomeView):
    serializer_class = ImageSerializer

    @extend_schema(
        parameters=_build_image_filter_parameters(), responses=ImageSerializer(many=True)
    )
    def get(self, request: Request, pk: int) -> Response:
        filters = ImageFilter(request.query_params, study=self.load_study(pk))
        if not filters.is_valid():
            raise _build_filter_error(filters)
        return self.build_page_response(FilteredImageSequence(filters))


class PreviewListView(ApiView):
    serializer_class = PreviewSerializer
    pagination_class = None

    @extend_schema(request=PreviewRequestSerializer, responses=PreviewSerializer(many=True))
    def post(self, request: Request, pk: int) -> Response:
        """Return previews of images in study `pk`, subject to each hospital's preview policy."""
        study = access_study(self.user, pk)
        image_ids = self.parse_body(PreviewRequestSerializer)["images"]
        image_by_id = _get_images_by_id(study, image_ids).select_related("hospital").in_bulk()
        images = [image_by_id[image_id] for image_id in image_ids]
        previews = fetch_previews(study=study, images=images, actor=self.user)
        response = Response(self.get_serializer(previews, many=True).data)
        add_never_cache_headers(response)
        return response


def _get_images_by_id(study: Study, image_ids: list[int]) -> QuerySet[Image]:
    """Return the images with `image_ids`. Respond with 404 if any id is not in `study`."""
    images = get_study_images(study).filter(pk__in=image_ids)
    unknown_ids = sorted(set(image_ids) - set(images.values_list("pk", flat=True)))
    if unknown_ids:
        message = f"These image ids are not in this study: {unknown_ids[:20]}."
        raise ValidationError({"images": [message]}, DOES_NOT_EXIST_CODE)
    return images


def _build_filter_error(filters: ImageFilter) -> ValidationError:
    """Return a 404 error if `filters` has an unknown hospital or scanner, and otherwise 400."""
    errors = {name: list(messages) for name, messages in filters.errors.items()}
    is_hospital_well_formed = re.fullmatch(r"-?\d*", filters.data.get("hospital", ""))
    if is_hospital_well_formed and errors.keys() <= {"hospital", "scanner"}:
        return ValidationError(errors, DOES_NOT_EXIST_CODE)
    return ValidationError(errors)
