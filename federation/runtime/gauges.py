"""The registry of Prometheus gauges that `/metrics` exports."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Gauge:
    name: str
    help: str
    label: str
    read_values: Callable[[], dict[str, float]]
    """Returns one sample for each value of `label`."""


_gauges: dict[str, Gauge] = {}


def register_gauges(*gauges: Gauge) -> None:
    """Export each of `gauges` as `mammofed_<name>`. Call this from `AppConfig.ready`."""
    for gauge in gauges:
        _gauges[gauge.name] = gauge


def get_gauges() -> list[Gauge]:
    return list(_gauges.values())
