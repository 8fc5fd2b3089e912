"""FedAdam (Reddi et al. 2021, algorithm 2): Adam at the hub, on the hospitals' mean change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from training.model_file import Weights
from training.strategies.base import Strategy

BETA_1, BETA_2 = 0.9, 0.99
TAU = 1e-3


@dataclass(frozen=True)
class FedAdam(Strategy):
    """Server-side Adam, whose state has the moments `m.NAME` and `v.NAME` of each tensor."""

    name = "fedadam"
    label = "FedAdam"
    setting_names = ("server_rate",)

    server_learning_rate: float

    def compute_next_model(
        self, mean_weights: Weights, load_previous_weights: Callable[[], Weights], state: Weights
    ) -> tuple[Weights, Weights]:
        return apply_adam_step(
            load_previous_weights(), mean_weights, state, self.server_learning_rate
        )


def apply_adam_step(
    previous_weights: Weights, mean_weights: Weights, state: Weights, learning_rate: float
) -> tuple[Weights, Weights]:
    """Return the next weights and `state` after one Adam step of `learning_rate`.

    As in the paper, there is no bias correction.
    """
    weights, next_state = {}, {}
    for name, previous in previous_weights.items():
        delta = mean_weights[name] - previous
        first_moment = BETA_1 * state.get(f"m.{name}", 0) + (1 - BETA_1) * delta
        second_moment = BETA_2 * state.get(f"v.{name}", TAU**2) + (1 - BETA_2) * delta**2
        step = learning_rate * first_moment / (np.sqrt(second_moment) + TAU)
        weights[name] = np.asarray(previous + step, np.float32)
        next_state[f"m.{name}"] = np.asarray(first_moment, np.float32)
        next_state[f"v.{name}"] = np.asarray(second_moment, np.float32)
    return weights, next_state
