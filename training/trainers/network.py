"""The base class of trainers whose model is a torch network stored as one safetensors file."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from training.config import ModelSpec, Normalisation, TrainingConfig
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.model_file import (
    ModelFile,
    ModelFileError,
    Weights,
    load_checkpoint,
    save_checkpoint,
    save_model,
    validate_weights,
)
from training.normalisation import PixelStatistics, aggregate_pixel_statistics
from training.outcomes import PredictionTarget
from training.strategies.base import Strategy
from training.trainers.base import (
    AggregationInput,
    DivergenceError,
    Evaluation,
    HubContext,
    InitialisationInput,
    ProgressCallback,
    Trainer,
    TrainingInput,
    TrainingOutput,
    WorkerContext,
)
from training.trainers.initial_weights import load_initial_weights

if TYPE_CHECKING:
    from torch import nn

    from training.networks.models import Model

# An update has the same tensors as its model. Only the length of the header may differ.
UPLOAD_MARGIN_BYTES = 4096


@dataclass(frozen=True)
class NetworkTrainer(Trainer):
    """Trains a network from scratch. A subclass needs only `name` and `build_network`."""

    category = "Network"
    model_formats = ("safetensors", "onnx")
    unused_settings: ClassVar[tuple[str, ...]] = ("engine", "fine_tune")
    # The threads of `mammofed predict`. More than one would spin and starve preprocessing, unless
    # the network is large. None keeps torch's default.
    prediction_thread_count: ClassVar[int | None] = 1

    @abstractmethod
    def build_network(self, output_count: int) -> "nn.Module": ...

    @classmethod
    def validate_settings(cls, explicit_settings: Mapping[str, Any]) -> Iterator[str]:
        if explicit_settings.get("engine"):
            yield f"The trainer {cls.name} does not use an engine. Omit engine or trainer."
        if explicit_settings.get("fine_tune") and "fine_tune" in cls.unused_settings:
            yield f"{cls.name} has no pretrained weights to fine-tune."

    @classmethod
    def supports_strategy(cls, strategy_class: type[Strategy]) -> bool:
        return not strategy_class.delegates_aggregation

    def get_upload_limit(self, model_path: Path) -> int:
        return model_path.stat().st_size + UPLOAD_MARGIN_BYTES

    def store_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Path, Normalisation]:
        weights, spec = self.assemble_initial_model(hub, inputs)
        return hub.store_file(partial(save_checkpoint, weights, spec)), spec.normalisation

    def assemble_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Weights, ModelSpec]:
        statistics = [item for item in inputs.statistics if isinstance(item, PixelStatistics)]
        normalisation = aggregate_pixel_statistics(statistics, inputs.normalisation_method)
        weights = load_initial_weights(inputs.initial_model_paths)
        return weights, replace(inputs.spec, normalisation=normalisation)

    def store_aggregated_model(
        self, hub: HubContext, inputs: AggregationInput
    ) -> tuple[Path, Weights]:
        previous_model = ModelFile(inputs.previous_model_path)
        mean_weights = inputs.aggregator.aggregate_updates(inputs.updates, previous_model.shapes)
        weights, state = inputs.strategy.compute_next_model(
            mean_weights, lambda: dict(previous_model), inputs.strategy_state
        )
        return hub.store_file(partial(save_checkpoint, weights, previous_model.spec)), state

    def export_model(self, hub: HubContext, model_path: Path, threshold: float) -> Path:
        weights, spec = load_checkpoint(model_path)
        weights |= self.load_frozen_weights(hub)
        return hub.store_file(partial(save_model, weights, replace(spec, threshold=threshold)))

    def load_frozen_weights(self, hub: HubContext) -> Weights:
        """Return the tensors that prediction needs and that checkpoints omit."""
        return {}

    def validate_exported_weights(self, weights: Weights) -> None:
        """Raise `ModelFileError` if `weights` is a checkpoint that cannot predict from pixels."""

    def build_initial_weights(self, spec: ModelSpec, seed: int) -> Weights:
        from training.networks.initialisation import initialise_weights
        from training.networks.models import build_meta_network

        network = build_meta_network(partial(self.build_network, spec.target.output_count))
        return initialise_weights(network, seed)

    def build_model(self, weights: Weights, spec: ModelSpec) -> "Model":
        from training.networks.models import Model

        return Model(partial(self.build_network, spec.target.output_count), weights, spec)

    def load_inputs[Images: Dataset](
        self, worker: WorkerContext, spec: ModelSpec, images: Images
    ) -> Images:
        """Return `images` in the form that a checkpoint of this trainer takes as input."""
        return images

    def train_weights(
        self,
        weights: Weights,
        spec: ModelSpec,
        images: LabelledDataset,
        config: TrainingConfig,
        seed: int,
        on_batch: ProgressCallback,
    ) -> tuple[Weights, float]:
        """Train a copy of `weights`. Return the copy and the mean loss per image."""
        from training.trainers.loop import train_model

        return train_model(self.build_model(weights, spec), images, config, seed, on_batch)

    def predict_probabilities(
        self, weights: Weights, spec: ModelSpec, images: Dataset, on_batch: ProgressCallback
    ) -> Probabilities:
        from training.trainers.loop import Classifier

        return Classifier(self.build_model(weights, spec)).predict_dataset(images, on_batch)

    def train_model(self, worker: WorkerContext, inputs: TrainingInput) -> TrainingOutput:
        weights, spec = load_checkpoint(inputs.model_path)
        probabilities = None
        if inputs.validation_images is not None:
            probabilities = self._predict_finite_probabilities(
                weights,
                spec,
                self.load_inputs(worker, spec, inputs.validation_images),
                # Progress counts training batches only, but the call also checks for cancellation.
                lambda _, total_count: worker.report_progress(0, total_count),
            )
        images = self.load_inputs(worker, spec, inputs.training_images)
        trained_weights, loss = self.train_weights(
            weights, spec, images, inputs.config, inputs.seed, worker.report_progress
        )
        try:
            validate_weights(trained_weights, weights)
        except ModelFileError as error:
            raise DivergenceError(str(error)) from error
        if not math.isfinite(loss):
            raise DivergenceError(f"The training loss is {loss}; expected a finite value.")
        update = inputs.aggregator.encode_update(trained_weights, spec)
        return TrainingOutput(update, loss, Evaluation(probabilities))

    def evaluate_model(
        self,
        worker: WorkerContext,
        model_path: Path,
        target: PredictionTarget,
        images: LabelledDataset,
    ) -> Evaluation:
        return Evaluation(self._predict_with_checkpoint(worker, model_path, images))

    def run_inference(
        self, worker: WorkerContext, model_path: Path, target: PredictionTarget, images: Dataset
    ) -> Probabilities:
        return self._predict_with_checkpoint(worker, model_path, images).clip(0, 1)

    def _predict_with_checkpoint(
        self, worker: WorkerContext, model_path: Path, images: Dataset
    ) -> Probabilities:
        weights, spec = load_checkpoint(model_path)
        inputs = self.load_inputs(worker, spec, images)
        return self._predict_finite_probabilities(weights, spec, inputs, worker.report_progress)

    def _predict_finite_probabilities(
        self, weights: Weights, spec: ModelSpec, images: Dataset, on_batch: ProgressCallback
    ) -> Probabilities:
        probabilities = self.predict_probabilities(weights, spec, images, on_batch)
        if not math.isfinite(probabilities.sum()):
            raise DivergenceError("The predicted probabilities are not finite.")
        return probabilities
