"""The `Strategy` interface. Its default methods implement weighted federated averaging."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from training.config import TrainingConfig
from training.model_file import Weights


@dataclass(frozen=True)
class Strategy:
    """A federated algorithm: the client settings, and the server update from the mean weights."""

    name: ClassVar[str]  # The key in `STRATEGIES`. It is stored in runs.
    label: ClassVar[str]
    # The run settings whose values are the constructor's arguments, in order.
    setting_names: ClassVar[tuple[str, ...]] = ()
    # If true, only a trainer that applies `TrainingConfig` supports the strategy.
    changes_local_training: ClassVar[bool] = False
    # If true, the trainer's external software aggregates the updates, and no mean is computed.
    delegates_aggregation: ClassVar[bool] = False

    def configure_training(self, config: TrainingConfig) -> TrainingConfig:
        """Return `config` with this algorithm's client settings."""
        return config

    def compute_update_weight(self, image_count: int) -> int:
        """Return the weight in the mean of a hospital with `image_count` training images."""
        return image_count

    def compute_next_model(
        self, mean_weights: Weights, load_previous_weights: Callable[[], Weights], state: Weights
    ) -> tuple[Weights, Weights]:
        """Return the next weights and server state. `state` is empty in the first round.

        The previous weights are loaded on demand, since they double the hub's memory use.
        """
        return mean_weights, {}
