"""Repair of stored timestamps after a backward step of the system clock.

Timeouts compare a stored timestamp with the current time, so a backward step would extend every
timeout by the size of the step.
"""

import time
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Model
from django.utils import timezone


@dataclass(frozen=True)
class _TimestampField:
    model: type[Model]
    name: str
    max_lead: timedelta


_fields: list[_TimestampField] = []


def register_timestamp(model: type[Model], name: str, max_lead: timedelta = timedelta()) -> None:
    """Declare that the field `name` of `model` is never more than `max_lead` in the future."""
    _fields.append(_TimestampField(model, name, max_lead))


def clamp_future_timestamps() -> None:
    """Clamp each registered timestamp to its limit, preserving the order of the timestamps."""
    for field in _fields:
        limit = timezone.now() + field.max_lead
        rows = field.model._default_manager.filter(**{f"{field.name}__gt": limit})
        future_pks = list(rows.order_by(f"-{field.name}").values_list("pk", flat=True))
        for index, pk in enumerate(future_pks):
            rows.filter(pk=pk).update(**{field.name: limit - timedelta(microseconds=index)})


class ClockMonitor:
    """Scans the tables only at startup and after a clock step, as the fields have no index."""

    STEP_TOLERANCE_SECONDS = 1

    def __init__(self) -> None:
        self._clock_offset = float("inf")

    def check_clock(self) -> None:
        clock_offset = time.time() - time.monotonic()
        if clock_offset < self._clock_offset - self.STEP_TOLERANCE_SECONDS:
            clamp_future_timestamps()
        self._clock_offset = clock_offset
