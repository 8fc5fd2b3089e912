"""A network with its weights loaded, and with its input handling, loss and optimiser."""

from collections.abc import Callable
from typing import Any, cast

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from training.config import ModelSpec
from training.data.transforms import augment_images, normalise_images, to_tensor
from training.model_file import Weights, validate_weights
from training.networks.resnet import ResNet

PREDICTION_BATCH_PIXELS = 16 * 256 * 256
HEAD_PREDICTION_BATCH_SIZE = 256
# Per feature. A head has more weights than a hospital has images.
HEAD_WEIGHT_DECAY = 1.5e-4
HEAD_BIAS_RATE_FACTOR = 30
HEAD_BINARY_LOSS_WEIGHT = 0.7


def build_meta_network(build_network: Callable[[], nn.Module]) -> nn.Module:
    """Call `build_network` on the meta device.

    On a real device, layers draw from the global generator, which other threads share.
    """
    with torch.device("meta"):
        return build_network()


class Model(nn.Module):
    """Computes logits from images with values from 0 to 1."""

    def __init__(
        self, build_network: Callable[[], nn.Module], weights: Weights, spec: ModelSpec
    ) -> None:
        """Copy `weights` into a new network. Raises `ModelFileError` if they do not fit it."""
        super().__init__()
        self.spec = spec
        self.network = build_meta_network(build_network)
        # With channels last, convolution and pooling are much faster on a CPU.
        self.network.to_empty(device="cpu").to(memory_format=torch.channels_last)
        validate_weights(weights, self._get_arrays())
        self.network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    @property
    def prediction_batch_size(self) -> int:
        return max(1, PREDICTION_BATCH_PIXELS // self.spec.input_size**2)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(normalise_images(images, self.spec.normalisation))
        return logits

    def convert_batch(self, batch: NDArray[Any]) -> Tensor:
        size = self.spec.input_size
        if batch.shape[1:] != (size, size):
            raise ValueError(
                f"The images have shape {batch.shape[1:]}; expected {size} x {size}. "
                "Preprocess them at the model's input size."
            )
        return to_tensor(batch)

    def augment_batch(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        return augment_images(batch, generator)

    def compute_losses(self, logits: Tensor, output_indices: Tensor) -> Tensor:
        """Return the per-image loss of `logits` against `output_indices`."""
        return cross_entropy(logits, output_indices, reduction="none")

    def build_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=learning_rate)

    def copy_weights(self) -> Weights:
        return {name: array.copy() for name, array in self._get_arrays().items()}

    def _get_arrays(self) -> Weights:
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}


class BackboneModel(Model):
    """A `ResNet`, which also takes the breast mask."""

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(*self._build_inputs(images))
        return logits

    def extract_features(self, images: Tensor) -> Tensor:
        return cast(ResNet, self.network).extract_features(*self._build_inputs(images))

    def _build_inputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return normalise_images(images, self.spec.normalisation), (images > 0).float()


class HeadModel(Model):
    """A `HeadNetwork`, which computes logits from features."""

    @property
    def prediction_batch_size(self) -> int:
        return HEAD_PREDICTION_BATCH_SIZE

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.network(features)
        return logits

    def convert_batch(self, batch: NDArray[Any]) -> Tensor:
        return torch.from_numpy(batch)

    def augment_batch(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        return batch

    def compute_losses(self, logits: Tensor, output_indices: Tensor) -> Tensor:
        """Return the per-image loss of `logits`, including a binary (positive or negative) term.

        The binary term is included because single classes have few images.
        """
        target = self.spec.target
        positive_outputs = target.positive_outputs
        class_losses = super().compute_losses(logits, output_indices)
        negative_logits = logits[:, target.negative_outputs].logsumexp(1)
        positive_logits = logits[:, positive_outputs].logsumexp(1)
        is_positive = torch.isin(output_indices, output_indices.new_tensor(positive_outputs))
        binary_losses = cross_entropy(
            torch.stack([negative_logits, positive_logits], dim=1),
            is_positive.long(),
            reduction="none",
        )
        return class_losses.lerp(binary_losses, HEAD_BINARY_LOSS_WEIGHT)

    def build_optimiser(self, learning_rate: float) -> torch.optim.Optimizer:
        """Return an SGD optimiser with `learning_rate`.

        The loss is convex, and averaged SGD steps reach its optimum, unlike averaged Adam steps.
        """
        matrix, bias = self.parameters()
        parameter_groups = [
            {"params": [matrix], "weight_decay": HEAD_WEIGHT_DECAY * matrix.shape[1]},
            {"params": [bias], "lr": HEAD_BIAS_RATE_FACTOR * learning_rate},
        ]
        return torch.optim.SGD(parameter_groups, lr=learning_rate)
