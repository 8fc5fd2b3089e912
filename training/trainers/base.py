"""The `Trainer` interface, and the services that the hub and a worker provide to a trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from training.aggregation.base import Aggregator, Update
from training.config import ModelSpec, Normalisation, NormalisationMethod, TrainingConfig
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.model_file import Weights, serialise_tensors
from training.normalisation import (
    FeatureStatistics,
    PixelStatistics,
    compute_pixel_statistics,
)
from training.outcomes import PredictionTarget
from training.strategies.base import Strategy

# Receives the completed and the total count. It may raise an exception to cancel the work.
ProgressCallback = Callable[[int, int], None]
FeatureExtractor = Callable[[NDArray[np.uint16]], NDArray[np.float32]]
Statistics = PixelStatistics | FeatureStatistics


class DivergenceError(Exception):
    """The weights, the loss or the predictions are not finite."""


class EngineSession(Protocol):
    """A running engine at a hospital. `model_path` is an archive of its model directory."""

    def train_model(self, model_path: Path | None, images: LabelledDataset) -> bytes:
        """Return the model trained on `images`, from scratch if `model_path` is None."""

    def evaluate_model(self, model_path: Path, images: LabelledDataset) -> dict[str, float]: ...

    def run_inference(self, model_path: Path, images: Dataset) -> Probabilities | None:
        """Return class probabilities for `images`, or None if the engine writes none."""

    def save_inference_output(self) -> None:
        """Save all files that `run_inference` wrote, at the hospital."""


class WorkerContext(Protocol):
    """The services of a worker during one job."""

    def fetch_file(self, sha256: str) -> Path: ...

    def report_progress(self, completed_count: int, total_count: int) -> None: ...

    def load_features[Images: Dataset](
        self, images: Images, extractor_key: str, build_extractor: Callable[[], FeatureExtractor]
    ) -> Images:
        """Return `images` with features in place of pixels.

        `extractor_key` must identify everything but the pixels that determines the features.
        `build_extractor` is called only if the worker's cache lacks the features of some image.
        """

    def start_engine(self, engine_id: str, seed: int) -> AbstractContextManager[EngineSession]: ...


class HubContext(Protocol):
    """The services of the hub for one run. Files are stored under their SHA-256."""

    def store_file(self, write_file: Callable[[Path], object]) -> Path: ...

    def store_backbone(self) -> str:
        """Store the pretrained backbone, downloading it if necessary, and return its SHA-256."""

    def get_backbone_path(self, sha256: str) -> Path: ...

    def create_scratch_directory(self) -> AbstractContextManager[Path]: ...

    def store_archive(self, directory: Path | None) -> Path:
        """Store `directory` as an engine's model, or the empty model if `directory` is None."""

    def extract_archive(self, archive_path: Path, directory: Path) -> bool:
        """Extract `archive_path` to `directory`, and return whether it contains any file.

        Raises `ValueError` if the archive is invalid.
        """

    def has_engine(self, engine_id: str) -> bool: ...

    def aggregate_with_engine(
        self, engine_id: str, updates: Sequence[Update], scratch_directory: Path
    ) -> Path:
        """Aggregate `updates` with the hub's installation of `engine_id`, and store the model."""


@dataclass(frozen=True)
class Evaluation:
    """A model's output on one split."""

    probabilities: Probabilities | None  # None if the trainer returns no per-image probabilities.
    metrics: dict[str, float] = field(default_factory=dict)  # Computed by the trainer itself.


@dataclass(frozen=True)
class TrainingInput:
    model_path: Path
    target: PredictionTarget
    training_images: LabelledDataset
    # If set, the model is evaluated on these images before training.
    validation_images: LabelledDataset | None
    config: TrainingConfig
    seed: int
    aggregator: Aggregator


@dataclass(frozen=True)
class TrainingOutput:
    update: bytes
    loss: float | None
    validation: Evaluation


@dataclass(frozen=True)
class InitialisationInput:
    """The results of a run's statistics round."""

    spec: ModelSpec  # With the fixed normalisation of pretrained networks.
    normalisation_method: NormalisationMethod
    statistics: Sequence[Statistics]
    # By hospital name; empty unless `requires_initial_model`. Every participant uploads one, so
    # that the round does not depend on any one hospital.
    initial_model_paths: Mapping[str, Path]


@dataclass(frozen=True)
class AggregationInput:
    previous_model_path: Path
    updates: Sequence[Update]  # Sorted by hospital name, since rounding depends on the order.
    aggregator: Aggregator
    strategy: Strategy
    strategy_state: Weights


@dataclass(frozen=True)
class Trainer(ABC):
    """A training implementation, identified by `name` and its options (dataclass fields).

    Options are strings. The run stores them, and every job request includes them.
    """

    name: ClassVar[str]  # The key in `TRAINERS`. It is stored in runs and in model files.
    category: ClassVar[str]  # The heading of `label` on a model card.
    model_formats: ClassVar[tuple[str, ...]]  # Download formats. The stored format is first.
    unused_settings: ClassVar[tuple[str, ...]] = ()  # Run settings that have no effect.
    # These defaults override the preset's values.
    default_settings: ClassVar[Mapping[str, Any]] = {}
    # If true, the trainer computes metrics itself, reports no training loss and may return no
    # probabilities.
    has_own_metrics: ClassVar[bool] = False

    @property
    def label(self) -> str:
        return self.name

    # At the hub, before the run starts.

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], hub: HubContext) -> Self:
        """Return the trainer of a new run with the valid launch `settings`."""
        return cls()

    @classmethod
    def validate_settings(cls, explicit_settings: Mapping[str, Any]) -> Iterator[str]:
        """Yield a message for each of the user's `explicit_settings` that cannot be applied."""
        yield from ()

    @classmethod
    @abstractmethod
    def supports_strategy(cls, strategy_class: type[Strategy]) -> bool: ...

    def validate_installations(self, engines_by_hospital: Mapping[str, list[str]]) -> Iterator[str]:
        """Yield a message if a hospital in `engines_by_hospital` lacks the required software."""
        yield from ()

    def validate_hub(
        self, hub: HubContext, strategy: Strategy, hospital_count: int
    ) -> Iterator[str]:
        """Yield a message if `hub` cannot aggregate the updates of `hospital_count` hospitals."""
        yield from ()

    # At the hub, during and after the run.

    def get_input_paths(self, hub: HubContext) -> list[Path]:
        """Return the paths that every job requires in addition to the manifest and the model."""
        return []

    def requires_initial_model(self, hospital_count: int) -> bool:
        """Return whether a new run with `hospital_count` training hospitals needs their uploads."""
        return True

    @abstractmethod
    def get_upload_limit(self, model_path: Path) -> int | None:
        """Return the maximum bytes of an update to `model_path`, or None for the hub's limit."""

    @abstractmethod
    def store_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Path, Normalisation | None]:
        """Store the model of round 0. Raises `ValueError` if `inputs` cannot be used."""

    @abstractmethod
    def store_aggregated_model(
        self, hub: HubContext, inputs: AggregationInput
    ) -> tuple[Path, Weights]:
        """Store the aggregate of `inputs` in `hub`; return its path and the strategy's state.

        Raises `ValueError` if an update cannot be used.
        """

    @abstractmethod
    def export_model(self, hub: HubContext, model_path: Path, threshold: float) -> Path:
        """Return the self-contained file that users download for the checkpoint at `model_path`."""

    # At a hospital.

    def compute_statistics(
        self, worker: WorkerContext, spec: ModelSpec, images: Dataset
    ) -> Statistics:
        return compute_pixel_statistics(images)

    @abstractmethod
    def build_initial_weights(self, spec: ModelSpec, seed: int) -> Weights:
        """Return the tensors that no pretrained file supplies. `seed` must determine them."""

    def create_initial_model(
        self, worker: WorkerContext, spec: ModelSpec, images: LabelledDataset, seed: int
    ) -> bytes:
        """Return this hospital's candidate for the initial global model of `spec`."""
        return serialise_tensors(self.build_initial_weights(spec, seed))

    @abstractmethod
    def train_model(self, worker: WorkerContext, inputs: TrainingInput) -> TrainingOutput:
        """Train on `inputs`. Raises `DivergenceError` if the result is not finite."""

    @abstractmethod
    def evaluate_model(
        self,
        worker: WorkerContext,
        model_path: Path,
        target: PredictionTarget,
        images: LabelledDataset,
    ) -> Evaluation: ...

    @abstractmethod
    def run_inference(
        self, worker: WorkerContext, model_path: Path, target: PredictionTarget, images: Dataset
    ) -> Probabilities | None:
        """Return probabilities from 0 to 1 for unlabelled `images`, or None if unavailable."""
