"""Django middleware that every page and REST request passes before it uses the database."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from federation.web.errors import build_expected_error_response
from federation.web.input_validation import InvalidInputError, validate_request


class ExpectedErrorMiddleware(MiddlewareMixin):
    """Rejects invalid input, and converts errors that `classify_error` matches to responses."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        try:
            validate_request(request)
        except InvalidInputError as error:
            return self.process_exception(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return build_expected_error_response(request.path, error)
