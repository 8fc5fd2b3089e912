"""Additions to the OpenAPI schema that drf-spectacular generates."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from federation.web.input_validation import MAX_INTEGER

TEXT_PATTERN = r"^[^\x00]*$"
NON_BLANK_TEXT_PATTERN = r"^[^\x00]*[^\x00\s\x1c-\x1f\x85][^\x00]*$"

ERROR_SCHEMA = {
    "type": "object",
    "description": "A 400 also maps each wrong field's name to its messages.",
    "required": ["detail", "problems"],
    "properties": {
        "detail": {"type": "string"},
        "problems": {"type": "array", "items": {"type": "string"}},
    },
}
ERROR_DESCRIPTIONS = {
    "400": "A field is wrong or unknown.",
    "401": "No valid token.",
    "403": "Your role does not allow this.",
    "404": "It, or what a field names, does not exist, or you may not see it.",
    "409": "It cannot be done now.",
    "413": "The request is over 1 MB.",
    "415": "The request is not JSON.",
    "503": "The hub is busy, or cannot write. Repeat the request after `Retry-After` seconds.",
}


def postprocess_schema(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Add the error responses to every operation in `result`, and restrict its request schemas."""
    schemas = result["components"]["schemas"]
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for operations in result["paths"].values():
        for operation in operations.values():
            for status, description in ERROR_DESCRIPTIONS.items():
                operation["responses"][status] = {"description": description, "content": content}
    for name, schema in schemas.items():
        if name.endswith("Request"):
            _restrict_request_schema(schema)
    schemas["Error"] = ERROR_SCHEMA
    return result


def _restrict_request_schema(schema: dict[str, Any]) -> None:
    """Exclude from `schema` the input that `ApiView.parse_body` and `CharField` reject."""
    schema["additionalProperties"] = False
    for field in schema["properties"].values():
        if field.get("type") == "string" and not field.keys() & {"enum", "pattern", "format"}:
            field["pattern"] = NON_BLANK_TEXT_PATTERN if field.get("minLength") else TEXT_PATTERN
        scalar = field.get("items", field)
        if scalar.get("type") == "integer" and "enum" not in scalar:
            scalar.setdefault("minimum", -MAX_INTEGER)
            scalar.setdefault("maximum", MAX_INTEGER)


def show_api_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")
