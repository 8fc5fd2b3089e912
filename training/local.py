"""Training and prediction in one process, with the trainer that a `ModelSpec` names."""

from training.config import ModelSpec, TrainingConfig
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.model_file import Weights
from training.networks.models import Model
from training.trainers.base import ProgressCallback
from training.trainers.loop import Classifier
from training.trainers.table import get_network_trainer


def ignore_progress(completed_count: int, total_count: int) -> None:
    pass


def build_initial_weights(spec: ModelSpec, seed: int) -> Weights:
    """Return the initial weights of `spec` for `seed`; only the head for a pretrained network."""
    return get_network_trainer(spec).build_initial_weights(spec, seed)


def build_model(weights: Weights, spec: ModelSpec) -> Model:
    return get_network_trainer(spec).build_model(weights, spec)


def build_classifier(weights: Weights, spec: ModelSpec) -> Classifier:
    return Classifier(build_model(weights, spec))


def train_weights(
    weights: Weights,
    spec: ModelSpec,
    images: LabelledDataset,
    config: TrainingConfig,
    seed: int,
    on_batch: ProgressCallback = ignore_progress,
) -> tuple[Weights, float]:
    """Train a copy of `weights`. Return the copy and the mean loss per image."""
    return get_network_trainer(spec).train_weights(weights, spec, images, config, seed, on_batch)


def predict_probabilities(
    weights: Weights, spec: ModelSpec, images: Dataset, on_batch: ProgressCallback = ignore_progress
) -> Probabilities:
    """Return probabilities of shape `[len(images), spec.target.output_count]`."""
    return get_network_trainer(spec).predict_probabilities(weights, spec, images, on_batch)
