"""Error handlers that return one JSON body format for REST errors from every layer."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from federation.common.errors import ConflictError
from federation.web.expected_errors import classify_error
from federation.web.input_validation import InvalidInputError

API_PATH_PREFIX = "/api/"
WORKER_PATH_PREFIX = "/worker/"
DOES_NOT_EXIST_CODE = "does_not_exist"  # DRF's code for a well-formed id that matches no row.


def build_error_body(*problems: str) -> dict[str, Any]:
    return {"detail": " ".join(problems), "problems": list(problems)}


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ConflictError):
        return Response(build_error_body(*error.problems), status=409)
    if isinstance(error, RecursionError):
        error = exceptions.ParseError("The request is nested too deeply.")
    if isinstance(error, InvalidInputError):
        error = exceptions.ValidationError({error.name: [error.problem]})
    response = exception_handler(error, context)
    if response is None:
        return None
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        messages_by_field = {
            name: list(_flatten_messages(detail)) for name, detail in error.detail.items()
        }
        response.data = messages_by_field | build_error_body(*_flatten_messages(error.detail))
        if set(_flatten_error_codes(error.detail)) == {DOES_NOT_EXIST_CODE}:
            response.status_code = 404
    else:
        details = response.data.values() if isinstance(response.data, dict) else response.data
        response.data = build_error_body(*_flatten_messages(list(details)))
    return response


def _flatten_messages(detail: Any) -> Iterator[str]:
    """Yield each message in the nested `detail`, prefixed with the names of its fields."""
    if isinstance(detail, dict):
        for name, item in detail.items():
            for message in _flatten_messages(item):
                yield f"{name}: {message}"
    elif isinstance(detail, list):
        for item in detail:
            yield from _flatten_messages(item)
    else:
        yield str(detail)


def _flatten_error_codes(detail: Any) -> Iterator[str]:
    if isinstance(detail, dict | list):
        items = detail.values() if isinstance(detail, dict) else detail
        for item in items:
            yield from _flatten_error_codes(item)
    else:
        yield detail.code


def build_expected_error_response(path: str, error: BaseException | None) -> HttpResponse | None:
    """Return the response that `classify_error` specifies for `error`, without a database query."""
    expected = classify_error(error)
    if not expected:
        return None
    if path.startswith(API_PATH_PREFIX):
        content, content_type = json.dumps(build_error_body(expected.message)), "application/json"
    elif path.startswith(WORKER_PATH_PREFIX):
        content, content_type = expected.message, "text/plain; charset=utf-8"
    else:
        content, content_type = render_to_string("error.html", {"error": expected}), None
    return HttpResponse(content, content_type, expected.status, headers=expected.headers)


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    # Django reports a database error while saving a session as a bad request.
    if response := build_expected_error_response(request.path, exception):
        return response
    if _is_api_request(request):
        return JsonResponse(build_error_body("The request is malformed."), status=400)
    return defaults.bad_request(request, exception)


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_api_request(request):
        body = build_error_body("There is no such route. /api/v1/docs/ lists them.")
        return JsonResponse(body, status=404)
    return defaults.page_not_found(request, exception)


def handle_server_error(request: HttpRequest) -> HttpResponse:
    # An error in a middleware bypasses `process_exception`.
    if response := build_expected_error_response(request.path, sys.exception()):
        return response
    if _is_api_request(request):
        body = build_error_body("The hub met an error. Its log has the details.")
        return JsonResponse(body, status=500)
    return defaults.server_error(request)


def _is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith(API_PATH_PREFIX)
