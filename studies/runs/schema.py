"""OpenAPI 3.0 schemas of pydantic types."""

from typing import Any

from pydantic import TypeAdapter


def build_schema(annotation: Any) -> dict[str, Any]:
    """Return the schema of `annotation` as it is serialised, with references inlined."""
    schema = TypeAdapter(annotation).json_schema(mode="serialization")
    return _convert_schema(schema, schema.pop("$defs", {}))


def _convert_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        return _convert_schema(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        # The only unions in served types are `X | None`, which OpenAPI 3.0 writes as nullable.
        (variant,) = (option for option in schema["anyOf"] if option != {"type": "null"})
        return _convert_schema(variant, definitions) | {"nullable": True}
    converted = {key: value for key, value in schema.items() if key not in ("title", "default")}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            converted[key] = _convert_schema(schema[key], definitions)
    if "properties" in schema:
        converted["properties"] = {
            name: _convert_schema(field, definitions)
            for name, field in schema["properties"].items()
        }
        converted["additionalProperties"] = {}  # A later release may add keys.
    return converted
