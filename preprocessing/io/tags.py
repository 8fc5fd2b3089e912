"""Lenient access to DICOM elements: a value that cannot be parsed is treated as absent."""

import math
from collections.abc import MutableSequence
from typing import Any

from pydicom import Dataset
from pydicom.errors import BytesLengthException


def get_values(dataset: Dataset, keyword: str) -> list[Any]:
    """Return the values or sequence items of the element `keyword` as a list."""
    try:
        value = dataset.get(keyword)
    except ValueError, TypeError, AttributeError, NotImplementedError, BytesLengthException:
        return []
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MutableSequence) else [value]


def get_text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value).strip() for value in get_values(dataset, keyword))


def get_code(dataset: Dataset, keyword: str) -> str:
    return get_text(dataset, keyword).upper()


def get_codes(dataset: Dataset, keyword: str) -> list[str]:
    return [str(value).strip().upper() for value in get_values(dataset, keyword)]


def get_numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        parsed_numbers = [float(value) for value in get_values(dataset, keyword)]
    except TypeError, ValueError:
        return []
    return parsed_numbers if all(map(math.isfinite, parsed_numbers)) else []


def get_number(dataset: Dataset, keyword: str) -> float | None:
    """Return the first value of the element `keyword`; DICOM defines the first as the default."""
    return next(iter(get_numbers(dataset, keyword)), None)


def get_code_values(items: list[Dataset]) -> set[str]:
    """Return the Code Values of `items`, ignoring the coding scheme.

    The schemes SCT, SRT and SNM3 all occur, and their values differ.
    """
    return {get_code(item, "CodeValue") for item in items}
