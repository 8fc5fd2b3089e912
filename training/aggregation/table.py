"""The table of aggregators."""

from training.aggregation.base import Aggregator
from training.aggregation.plain import PlainAggregator

AGGREGATORS: dict[str, type[Aggregator]] = {PlainAggregator.name: PlainAggregator}
