"""Aggregation by the engine-defined `merging_models` use case, which runs at the hub."""

from training.strategies.base import Strategy


class EngineAggregation(Strategy):
    name = "engine"
    label = "The engine's own merge"
    delegates_aggregation = True
