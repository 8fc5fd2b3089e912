"""Seeded initial weights that do not depend on torch's version or global generator."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import nn

from training.model_file import Weights


def initialise_weights(network: nn.Module, seed: int) -> Weights:
    """Return weights for `network`, drawn in layer order from torch's default distributions.

    Only shapes are read from `network`, so it may be on the meta device.
    """
    generator = np.random.RandomState(seed % 2**32)
    weights: Weights = {}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.GroupNorm):
            weights[f"{name}.weight"] = np.ones(layer.num_channels, np.float32)
            weights[f"{name}.bias"] = np.zeros(layer.num_channels, np.float32)
        elif isinstance(layer, nn.Conv2d | nn.Linear):
            out_channels, in_channels, *kernel_size = layer.weight.shape
            bound = (in_channels * math.prod(kernel_size)) ** -0.5
            # Drawn in channels-last order, which is the layout that training uses.
            kernel = _sample_uniform(generator, (out_channels, *kernel_size, in_channels), bound)
            weights[f"{name}.weight"] = np.moveaxis(kernel, -1, 1).copy()
            if layer.bias is not None:
                weights[f"{name}.bias"] = _sample_uniform(generator, (out_channels,), bound)
    if missing_names := network.state_dict().keys() - weights.keys():
        raise ValueError(
            f"Tensor {min(missing_names)!r} is not in a Conv2d, Linear or GroupNorm layer. "
            "Override the trainer's build_initial_weights."
        )
    return weights


def initialise_head_weights(network: nn.Module) -> Weights:
    """Return zero weights and an identity standardisation for the `HeadNetwork` `network`."""
    weights: Weights = {
        name: np.zeros(tensor.shape, np.float32) for name, tensor in network.state_dict().items()
    }
    weights["head.spread"].fill(1)
    return weights


def _sample_uniform(
    generator: np.random.RandomState, shape: tuple[int, ...], bound: float
) -> NDArray[np.float32]:
    """Sample from `-bound` to `bound` with 24 bits of the Mersenne Twister, as torch does."""
    fractions = (generator.randint(0, 2**32, shape, np.uint32) & (2**24 - 1)) / 2**24
    limit = float(np.float32(bound))
    return np.asarray(fractions * 2 * limit - limit, np.float32)
