"""The torch training and prediction loops. No state is kept between calls."""

import math
from itertools import batched
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from training.config import TrainingConfig
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.model_file import Weights
from training.networks.models import BackboneModel, Model
from training.strategies.fedprox import compute_proximal_gradient
from training.trainers.base import ProgressCallback


def train_model(
    model: Model,
    images: LabelledDataset,
    config: TrainingConfig,
    seed: int,
    on_batch: ProgressCallback,
) -> tuple[Weights, float]:
    """Train `model` with a new optimiser. Return its weights and the mean loss per image.

    The result is deterministic on the same hardware, software and thread count.
    """
    image_count = len(images)
    if image_count == 0:
        raise ValueError(
            "The training set has no images; expected at least 1. Freeze a new dataset."
        )
    device, target = select_device(), model.spec.target
    output_indices = torch.tensor(target.get_output_indices(images.labels), device=device)
    model.to(device).train()
    optimiser = model.build_optimiser(config.learning_rate)
    generator = torch.Generator().manual_seed(seed)
    class_weights = torch.tensor(config.class_weights or [1.0] * target.output_count, device=device)
    initial_values = []
    if config.proximal_mu:
        initial_values = [
            (parameter, parameter.detach().clone()) for parameter in model.parameters()
        ]
    batch_count = config.epochs * math.ceil(image_count / config.batch_size)
    completed_count, total_loss = 0, 0.0
    for _ in range(config.epochs):
        permutation = torch.randperm(image_count, generator=generator).tolist()
        for indices in batched(permutation, config.batch_size):
            inputs = model.convert_batch(images.load_batch(indices)).to(device)
            if config.augment:
                inputs = model.augment_batch(inputs, generator)
            expected = output_indices[list(indices)]
            loss = model.compute_losses(model(inputs), expected) @ class_weights[expected]
            optimiser.zero_grad()
            torch.autograd.backward(loss / len(indices))
            for parameter, initial_value in initial_values:
                parameter.grad += compute_proximal_gradient(
                    parameter.detach(), initial_value, config.proximal_mu
                )
            optimiser.step()
            total_loss += loss.item()
            completed_count += 1
            on_batch(completed_count, batch_count)
    return model.copy_weights(), total_loss / (config.epochs * image_count)


class Classifier:
    """A model in evaluation mode on the selected device."""

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        self._device = select_device()
        self._model = model.to(self._device).eval()

    @torch.inference_mode()
    def predict_batch(self, batch: NDArray[Any]) -> Probabilities:
        logits: Tensor = self._model(self._model.convert_batch(batch).to(self._device))
        return logits.softmax(dim=1).cpu().numpy()

    def predict_dataset(self, images: Dataset, on_batch: ProgressCallback) -> Probabilities:
        """Return probabilities of shape `[len(images), output_count]`."""
        batch_size = self._model.prediction_batch_size
        batch_count = math.ceil(len(images) / batch_size)
        probabilities = np.empty((len(images), self.spec.target.output_count), np.float32)
        for completed_count, indices in enumerate(batched(range(len(images)), batch_size), start=1):
            probabilities[list(indices)] = self.predict_batch(images.load_batch(indices))
            on_batch(completed_count, batch_count)
        return probabilities

    @torch.inference_mode()
    def extract_features(self, pixels: NDArray[np.uint16]) -> NDArray[np.float32]:
        """Return the backbone features of one image, `pixels`. Batching would alter rounding."""
        images = self._model.convert_batch(pixels[None]).to(self._device)
        return cast(BackboneModel, self._model).extract_features(images)[0].cpu().numpy()


def select_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # cuDNN's fastest convolutions sum gradients in a nondeterministic order.
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")
