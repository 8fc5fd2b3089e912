"""The trainer that delegates to an HTTP engine, which each hospital installs itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from training.aggregation.base import Update
from training.aggregation.directories import aggregate_directories
from training.config import ModelSpec
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.model_file import Weights
from training.outcomes import PredictionTarget
from training.strategies.base import Strategy
from training.strategies.engine import EngineAggregation
from training.trainers.base import (
    AggregationInput,
    EngineSession,
    Evaluation,
    HubContext,
    InitialisationInput,
    Trainer,
    TrainingInput,
    TrainingOutput,
    WorkerContext,
)


@dataclass(frozen=True)
class EngineTrainer(Trainer):
    """A trainer whose model is an archive of a directory with engine-defined content."""

    name = "engine"
    category = "Engine"
    model_formats = ("zip",)
    # An engine reads these settings from its hospital's configuration, or ignores them.
    unused_settings = (
        *("preset", "fine_tune", "local_epochs", "learning_rate", "batch_size", "schedule"),
        *("augment", "class_weights", "proximal_mu"),
    )
    default_settings = {"rounds": 3, "strategy": EngineAggregation.name}
    has_own_metrics = True

    engine_id: str

    @property
    def label(self) -> str:
        return self.engine_id

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], hub: HubContext) -> Self:
        return cls(settings["engine"])

    @classmethod
    def validate_settings(cls, explicit_settings: Mapping[str, Any]) -> Iterator[str]:
        if not explicit_settings.get("engine") and not explicit_settings.get("start_from"):
            yield f"The trainer {cls.name} requires the setting engine, as NAME:VERSION."
        names = [name for name in cls.unused_settings if explicit_settings.get(name)]
        if names:
            yield f"An engine is configured at each hospital. Omit {', '.join(names)}."

    @classmethod
    def supports_strategy(cls, strategy_class: type[Strategy]) -> bool:
        return not strategy_class.changes_local_training

    def validate_installations(self, engines_by_hospital: Mapping[str, list[str]]) -> Iterator[str]:
        names = [name for name, ids in engines_by_hospital.items() if self.engine_id not in ids]
        if names:
            yield (
                f"{self.engine_id} is not installed at {', '.join(names)}. "
                "Install it with `mammofed engine add`."
            )

    def validate_hub(
        self, hub: HubContext, strategy: Strategy, hospital_count: int
    ) -> Iterator[str]:
        needs_engine = strategy.delegates_aggregation and hospital_count > 1
        if needs_engine and not hub.has_engine(self.engine_id):
            yield (
                f"The hub has no {self.engine_id} to aggregate with. Its administrator can run "
                "`mammofed engine add --hub`. If the model is safetensors, choose another strategy."
            )

    def requires_initial_model(self, hospital_count: int) -> bool:
        return hospital_count > 1

    def get_upload_limit(self, model_path: Path) -> None:
        return None

    def store_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Path, None]:
        if not inputs.initial_model_paths:
            return hub.store_archive(None), None
        hospital_name, archive_path = min(inputs.initial_model_paths.items())
        with hub.create_scratch_directory() as scratch_directory:
            directory = scratch_directory / "initial"
            _extract_model(hub, hospital_name, archive_path, directory)
            return hub.store_archive(directory), None

    def store_aggregated_model(
        self, hub: HubContext, inputs: AggregationInput
    ) -> tuple[Path, Weights]:
        with hub.create_scratch_directory() as scratch_directory:
            updates = [_extract_update(hub, update, scratch_directory) for update in inputs.updates]
            if inputs.strategy.delegates_aggregation:
                if len(updates) == 1:
                    return hub.store_archive(updates[0].path), {}
                path = hub.aggregate_with_engine(self.engine_id, inputs.updates, scratch_directory)
                return path, {}
            previous_directory = scratch_directory / "previous"
            output_directory = scratch_directory / "next"
            has_previous_model = hub.extract_archive(inputs.previous_model_path, previous_directory)
            state = aggregate_directories(
                updates,
                previous_directory if has_previous_model else None,
                output_directory,
                inputs.strategy,
                inputs.strategy_state,
            )
            return hub.store_archive(output_directory), state

    def export_model(self, hub: HubContext, model_path: Path, threshold: float) -> Path:
        return model_path

    def build_initial_weights(self, spec: ModelSpec, seed: int) -> Weights:
        return {}

    def create_initial_model(
        self, worker: WorkerContext, spec: ModelSpec, images: LabelledDataset, seed: int
    ) -> bytes:
        """Train on `images` from scratch: the engine contract has no initialisation use case."""
        with worker.start_engine(self.engine_id, seed) as session:
            return session.train_model(None, images)

    def train_model(self, worker: WorkerContext, inputs: TrainingInput) -> TrainingOutput:
        validation = Evaluation(probabilities=None)
        with worker.start_engine(self.engine_id, inputs.seed) as session:
            if inputs.validation_images is not None:
                validation = _evaluate_model(
                    session, inputs.model_path, inputs.target, inputs.validation_images
                )
            update = session.train_model(inputs.model_path, inputs.training_images)
        return TrainingOutput(update, loss=None, validation=validation)

    def evaluate_model(
        self,
        worker: WorkerContext,
        model_path: Path,
        target: PredictionTarget,
        images: LabelledDataset,
    ) -> Evaluation:
        with worker.start_engine(self.engine_id, seed=0) as session:
            return _evaluate_model(session, model_path, target, images)

    def run_inference(
        self, worker: WorkerContext, model_path: Path, target: PredictionTarget, images: Dataset
    ) -> Probabilities | None:
        with worker.start_engine(self.engine_id, seed=0) as session:
            probabilities = _predict_probabilities(session, model_path, target, images)
            session.save_inference_output()
        return probabilities


def _extract_update(hub: HubContext, update: Update, scratch_directory: Path) -> Update:
    """Return `update` with the path of its extracted directory."""
    directory = scratch_directory / str(update.hospital_id)
    _extract_model(hub, update.hospital_name, update.path, directory)
    return replace(update, path=directory)


def _extract_model(
    hub: HubContext, hospital_name: str, archive_path: Path, directory: Path
) -> None:
    """Extract `archive_path` to `directory`.

    Raises `ValueError`, naming `hospital_name`, if the archive is invalid or empty.
    """
    message = f"The model from {hospital_name} was refused."
    try:
        has_files = hub.extract_archive(archive_path, directory)
    except ValueError as error:
        raise ValueError(f"{message} {error}") from error
    if not has_files:
        raise ValueError(f"{message} The model directory is empty.")


def _evaluate_model(
    session: EngineSession, model_path: Path, target: PredictionTarget, images: LabelledDataset
) -> Evaluation:
    metrics = session.evaluate_model(model_path, images)
    return Evaluation(_predict_probabilities(session, model_path, target, images), metrics)


def _predict_probabilities(
    session: EngineSession, model_path: Path, target: PredictionTarget, images: Dataset
) -> Probabilities | None:
    """Sum the engine's class probabilities within each label group of `target`."""
    class_probabilities = session.run_inference(model_path, images)
    if class_probabilities is None:
        return None
    columns = [
        class_probabilities[:, np.array(labels) - 1].sum(axis=1) for labels in target.label_groups
    ]
    return np.stack(columns, axis=1).clip(0, 1)
