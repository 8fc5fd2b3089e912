"""FedProx (Li et al. 2020, algorithm 2): FedAvg with a proximal term in each hospital's loss."""

from dataclasses import dataclass, replace
from typing import Any

from training.config import TrainingConfig
from training.strategies.base import Strategy


@dataclass(frozen=True)
class FedProx(Strategy):
    name = "fedprox"
    label = "FedProx"
    setting_names = ("proximal_mu",)
    changes_local_training = True

    proximal_mu: float

    def configure_training(self, config: TrainingConfig) -> TrainingConfig:
        return replace(config, proximal_mu=self.proximal_mu)


def compute_proximal_gradient(weights: Any, global_weights: Any, mu: float) -> Any:
    """Return the gradient of `mu / 2 * |weights - global_weights|²`, for arrays or tensors."""
    return mu * (weights - global_weights)
