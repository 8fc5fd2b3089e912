"""Federated averaging (McMahan et al. 2017, algorithm 1)."""

from training.strategies.base import Strategy


class FedAvg(Strategy):
    name = "fedavg"
    label = "FedAvg, weighted"


class UnweightedFedAvg(Strategy):
    """FedAvg with equal weight for every hospital, regardless of its image count."""

    name = "fedavg_plain"
    label = "FedAvg, plain"

    def compute_update_weight(self, image_count: int) -> int:
        return 1
