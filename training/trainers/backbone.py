"""Trainers that start from a pretrained ResNet-18, either frozen or fine-tuned."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from training.config import ModelSpec
from training.data.datasets import Dataset
from training.model_file import ModelFileError, Weights, load_tensors, validate_weights
from training.normalisation import (
    FeatureStatistics,
    aggregate_feature_statistics,
    compute_feature_statistics,
)
from training.trainers.base import FeatureExtractor, HubContext, InitialisationInput, WorkerContext
from training.trainers.initial_weights import load_initial_weights
from training.trainers.network import NetworkTrainer

if TYPE_CHECKING:
    from torch import nn

    from training.networks.models import Model

BACKBONE_PREFIX = "backbone."


def has_backbone(weights: Weights) -> bool:
    return any(name.startswith(BACKBONE_PREFIX) for name in weights)


@dataclass(frozen=True)
class BackboneTrainer(NetworkTrainer):
    """A trainer on a pretrained backbone, whose fixed input scale replaces pixel normalisation."""

    unused_settings = ("engine",)
    prediction_thread_count = None
    scale_count: ClassVar[int] = 1

    backbone_sha256: str = ""  # Empty outside a run, where the weights include the backbone.

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], hub: HubContext) -> Self:
        return cls(hub.store_backbone())

    def build_network(self, output_count: int) -> "nn.Module":
        from training.networks.resnet import ResNet

        return ResNet(output_count, self.scale_count)

    def build_head_network(self, output_count: int) -> "nn.Module":
        from training.networks.resnet import HeadNetwork

        return HeadNetwork(output_count, self.scale_count)

    def build_initial_weights(self, spec: ModelSpec, seed: int) -> Weights:
        from training.networks.initialisation import initialise_head_weights
        from training.networks.models import build_meta_network

        network = build_meta_network(partial(self.build_head_network, spec.target.output_count))
        return initialise_head_weights(network)

    def build_model(self, weights: Weights, spec: ModelSpec) -> "Model":
        from training.networks.models import BackboneModel

        return BackboneModel(partial(self.build_network, spec.target.output_count), weights, spec)

    def validate_exported_weights(self, weights: Weights) -> None:
        if not has_backbone(weights):
            raise ModelFileError(
                "The file has a head but no backbone. Download the model from its run's page."
            )


class FineTunedBackboneTrainer(BackboneTrainer):
    """Trains every layer, so checkpoints and updates include the backbone."""

    name = "resnet18"

    def assemble_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Weights, ModelSpec]:
        backbone_weights = load_tensors(hub.get_backbone_path(self.backbone_sha256))
        return load_initial_weights(inputs.initial_model_paths) | backbone_weights, inputs.spec


class FrozenBackboneTrainer(BackboneTrainer):
    """Trains a head on cached features, so checkpoints and updates contain only the head."""

    name = "resnet18_frozen"

    @classmethod
    def validate_settings(cls, explicit_settings: Mapping[str, Any]) -> Iterator[str]:
        yield from super().validate_settings(explicit_settings)
        if explicit_settings.get("augment"):
            yield (
                "A frozen backbone processes each image once, so it cannot augment. "
                "Set fine_tune to use augment."
            )

    def get_input_paths(self, hub: HubContext) -> list[Path]:
        return [hub.get_backbone_path(self.backbone_sha256)]

    def assemble_initial_model(
        self, hub: HubContext, inputs: InitialisationInput
    ) -> tuple[Weights, ModelSpec]:
        statistics = [item for item in inputs.statistics if isinstance(item, FeatureStatistics)]
        initial_weights = load_initial_weights(inputs.initial_model_paths)
        weights = initial_weights | aggregate_feature_statistics(statistics)
        validate_weights(weights, initial_weights)
        return weights, inputs.spec

    def load_frozen_weights(self, hub: HubContext) -> Weights:
        return load_tensors(hub.get_backbone_path(self.backbone_sha256))

    def build_model(self, weights: Weights, spec: ModelSpec) -> "Model":
        """Return a model that takes pixels if `weights` has the backbone, and features if not."""
        from training.networks.models import HeadModel

        if has_backbone(weights):
            return super().build_model(weights, spec)
        return HeadModel(partial(self.build_head_network, spec.target.output_count), weights, spec)

    def compute_statistics(
        self, worker: WorkerContext, spec: ModelSpec, images: Dataset
    ) -> FeatureStatistics:
        return compute_feature_statistics(self.load_inputs(worker, spec, images))

    def load_inputs[Images: Dataset](
        self, worker: WorkerContext, spec: ModelSpec, images: Images
    ) -> Images:
        build_extractor = partial(self._build_extractor, worker, spec)
        extractor_key = f"{self.name} {self.backbone_sha256} {spec.normalisation}"
        return worker.load_features(images, extractor_key, build_extractor)

    def _build_extractor(self, worker: WorkerContext, spec: ModelSpec) -> FeatureExtractor:
        from training.trainers.loop import Classifier

        backbone_weights = load_tensors(worker.fetch_file(self.backbone_sha256))
        weights = backbone_weights | self.build_initial_weights(spec, seed=0)
        return Classifier(self.build_model(weights, spec)).extract_features


class TwoScaleFrozenBackboneTrainer(FrozenBackboneTrainer):
    name = "resnet18_frozen_two_scales"
    scale_count = 2
