"""The `Aggregator` interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from training.config import ModelSpec
from training.model_file import Shapes, Weights


@dataclass(frozen=True)
class Update:
    """One hospital's upload in one round."""

    hospital_id: int
    hospital_name: str
    path: Path
    weight: int  # The update's weight in the mean.


class Aggregator(ABC):
    """The interface that encodes updates for upload and averages them, under any strategy."""

    name: ClassVar[str]  # The key in `AGGREGATORS`. Training requests include it.

    @abstractmethod
    def encode_update(self, weights: Weights, spec: ModelSpec) -> bytes:
        """Return the file to upload for the trained `weights`. Called at a hospital."""

    @abstractmethod
    def aggregate_updates(self, updates: Sequence[Update], shapes: Shapes) -> Weights:
        """Return the weighted mean of `updates`, which must match `shapes`. Called at the hub.

        Raises `ValueError`, naming the hospital, if an update is invalid.
        """
