"""The base class of every REST view."""

from typing import Any, cast

from django import forms
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import OpenApiParameter
from rest_framework import generics, serializers, status
from rest_framework.response import Response

from federation.runtime.auth_user import AuthUser
from federation.web.input_validation import validate_value

MAX_IDEMPOTENCY_KEY_LENGTH = 100
IDEMPOTENCY_KEY_PARAMETER = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "maxLength": MAX_IDEMPOTENCY_KEY_LENGTH},
    OpenApiParameter.HEADER,
    description="With the same key, a repeated request launches nothing new.",
)


class ApiView(generics.GenericAPIView[Any]):
    """Parses a request and renders a response. Access functions and services contain the logic."""

    @property
    def user(self) -> AuthUser:
        return cast(AuthUser, self.request.user)

    @property
    def idempotency_key(self) -> str:
        header_name = IDEMPOTENCY_KEY_PARAMETER.name
        key = self.request.headers.get(header_name, "")
        if len(key) > MAX_IDEMPOTENCY_KEY_LENGTH:
            message = f"Use at most {MAX_IDEMPOTENCY_KEY_LENGTH} characters."
            raise serializers.ValidationError({header_name: [message]})
        return key

    def get_queryset(self) -> Any:
        """Return an empty queryset, from which drf-spectacular infers the filters' model."""
        meta = getattr(self.serializer_class, "Meta", None)
        model = getattr(meta, "model", get_user_model())
        return model.objects.none()

    def filter_queryset(self, queryset: Any) -> Any:
        """Filter `queryset`, rejecting malformed values that django-filter would ignore."""
        if not isinstance(queryset, QuerySet):
            return queryset
        filterset = DjangoFilterBackend().get_filterset(self.request, queryset, self)
        if filterset:
            for name in filterset.filters.keys() & self.request.query_params:
                values = self.request.query_params.getlist(name)
                if not _is_valid_filter_input(filterset.form.fields[name], values):
                    raise serializers.ValidationError(
                        {name: ["Expected a single value of the parameter's type."]}
                    )
        return super().filter_queryset(queryset)

    def parse_body(self, serializer_class: type[serializers.Serializer[Any]] | None = None) -> Any:
        """Return the request body, validated by `serializer_class` (default: the view's)."""
        serializer: Any = (serializer_class or self.get_serializer_class())(
            data=self.request.data, context=self.get_serializer_context()
        )
        serializer.is_valid(raise_exception=True)
        if errors := _find_strict_errors(serializer, self.request.data):
            raise serializers.ValidationError(errors)
        validate_value(serializer.validated_data)  # DRF converts the string "nan" to a number.
        return serializer.validated_data

    def build_response(self, instance: object, *, created: bool = False) -> Response:
        status_code = status.HTTP_201_CREATED if created else status.HTTP_200_OK
        return Response(self.get_serializer(instance).data, status=status_code)

    def build_page_response(self, instances: Any) -> Response:
        page = self.paginate_queryset(self.filter_queryset(instances))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


def _is_valid_filter_input(field: forms.Field, values: list[str]) -> bool:
    if len(values) > 1:
        return False
    if isinstance(field, forms.NullBooleanField):
        return values[0].lower() in ("true", "false")
    return values != [""] or isinstance(field, forms.CharField)


def _find_strict_errors(field: Any, value: Any) -> Any:
    """Return errors for the unknown keys and coerced types in `value` that DRF accepts.

    Without this check, a misspelt setting would silently take its default.
    """
    if isinstance(field, serializers.Serializer):
        errors = {}
        for name, item in value.items():
            if name not in field.fields:
                errors[name] = ["There is no such field."]
            elif item_errors := _find_strict_errors(field.fields[name], item):
                errors[name] = item_errors
        return errors
    if isinstance(field, serializers.ListSerializer):
        errors_by_item = [_find_strict_errors(field.child, item) for item in value]
        return [item_errors for item_errors in errors_by_item if item_errors]
    expects_boolean = isinstance(field, serializers.BooleanField)
    expects_string = isinstance(field, serializers.CharField)
    if expects_boolean != isinstance(value, bool) or (
        expects_string and not isinstance(value, str)
    ):
        return ["It is of the wrong type."]
    return None
