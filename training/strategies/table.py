"""The table of strategies."""

from training.strategies.base import Strategy
from training.strategies.engine import EngineAggregation
from training.strategies.fedadam import FedAdam
from training.strategies.fedavg import FedAvg, UnweightedFedAvg
from training.strategies.fedprox import FedProx

STRATEGIES: dict[str, type[Strategy]] = {
    FedAvg.name: FedAvg,
    UnweightedFedAvg.name: UnweightedFedAvg,
    FedProx.name: FedProx,
    FedAdam.name: FedAdam,
    EngineAggregation.name: EngineAggregation,
}
