"""The parser of every REST request body."""

from typing import Any

from rest_framework.parsers import JSONParser

from federation.web.input_validation import validate_value


class ValidatingJsonParser(JSONParser):
    def parse(self, *args: Any, **kwargs: Any) -> Any:
        body = super().parse(*args, **kwargs)
        validate_value(body)
        return body
