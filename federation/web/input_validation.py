"""Reject input that no field accepts and that the databases or encoders cannot represent.

Such input is a NUL character, a lone surrogate, a non-finite number, an integer of over 64 bits, or
deep nesting.
"""

import codecs
import math
import re
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import DataError
from django.http import HttpRequest
from django.utils.http import parse_header_parameters

MAX_DEPTH = 32
MAX_INTEGER = 2**63 - 1
MAX_QUOTED_NAME_LENGTH = 100
INVALID_CHARACTER_PATTERN = re.compile(r"[\x00\ud800-\udfff]")
# Python also has codecs that produce surrogates, or that do not produce text.
SUPPORTED_CHARSETS = ("utf-8", "ascii", "iso8859-1", "cp1252")


class InvalidInputError(Exception):
    def __init__(self, name: str, problem: str) -> None:
        """Build the message from `problem` and `name`: the field, parameter or header.

        `name` may itself be the invalid input.
        """
        self.name = ascii(name[:MAX_QUOTED_NAME_LENGTH])[1:-1]
        self.problem = problem
        super().__init__(f"{self.name}: {problem}")


def validate_value(value: Any, name: str = "body", depth: int = 0) -> None:
    """Raise `InvalidInputError` for an invalid key or scalar anywhere in `value`.

    The error names the top-level key that contains the invalid item, or `name` if there is no such
    key.
    """
    if depth > MAX_DEPTH:
        raise InvalidInputError(name, f"The value is nested more than {MAX_DEPTH} levels deep.")
    match value:
        case float() if not math.isfinite(value):
            raise InvalidInputError(name, f"The number is {value}; expected a finite number.")
        case int() if abs(value) > MAX_INTEGER:
            raise InvalidInputError(
                name, f"The integer's magnitude exceeds the maximum of {MAX_INTEGER}."
            )
        case str() if character := INVALID_CHARACTER_PATTERN.search(value):
            raise InvalidInputError(name, f"The character U+{ord(character[0]):04X} is invalid.")
        case list():
            for item in value:
                validate_value(item, name, depth + 1)
        case dict():
            for key, item in value.items():
                item_name = name if depth else str(key)
                validate_value(key, item_name, depth + 1)
                validate_value(item, item_name, depth + 1)


def validate_content_type(content_type: str) -> None:
    with suppress(LookupError, ValueError):
        charset = parse_header_parameters(content_type)[1].get("charset", "utf-8")
        if codecs.lookup(charset).name in SUPPORTED_CHARSETS:
            return
    raise InvalidInputError("Content-Type", "The header is malformed, or its charset is not UTF-8.")


def validate_request(request: HttpRequest) -> None:
    """Validate the path, headers, query and form of `request`. The JSON parser validates JSON."""
    if not request.headers.get("Authorization", "").isascii():
        raise InvalidInputError("Authorization", "The header contains a non-ASCII character.")
    validate_value(request.path, "path")
    validate_value(dict(request.headers))
    # A quoted cookie may contain octal escapes.
    validate_value(request.COOKIES.get(settings.SESSION_COOKIE_NAME), "Cookie")
    validate_value(dict(request.GET.lists()))
    validate_value(dict(request.POST.lists()))


def describe_input_error(error: BaseException | None) -> str | None:
    """Return a message for the user if `error` was caused by invalid input.

    Digits in a query or a form may be text, so an integer that its field does not bound is
    detected only when it is used.
    """
    if isinstance(error, InvalidInputError):
        return str(error)
    if isinstance(error, OverflowError | DataError):
        return "A value in the request is out of range."
    return None
