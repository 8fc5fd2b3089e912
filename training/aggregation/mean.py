"""The weighted mean of sets of tensors, accumulated in float64."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from training.model_file import Weights

BLOCK_SIZE = 32_768  # The float64 copy of a block fits in the CPU cache.


def compute_weighted_mean(updates: Iterable[tuple[Weights, int]]) -> Weights:
    """Return the mean of `updates`, each a pair of tensors and their weight.

    Updates are consumed one at a time, so memory does not grow with their number. Rounding depends
    on their order, so the caller must fix it.
    """
    sums: dict[str, NDArray[np.float64]] = {}
    total_weight = 0
    for tensors, weight in updates:
        if weight < 1:
            raise ValueError(f"An update has weight {weight}; expected at least one.")
        total_weight += weight
        for name, tensor in tensors.items():
            if name not in sums:
                sums[name] = np.zeros(tensor.shape, np.float64)
            _add_weighted_tensor(sums[name].reshape(-1), tensor.reshape(-1), weight)
    if not total_weight:
        raise ValueError("updates is empty; a round needs at least one hospital.")
    return {name: np.asarray(sums.pop(name) / total_weight, np.float32) for name in list(sums)}


def _add_weighted_tensor(
    total: NDArray[np.float64], tensor: NDArray[np.float32], weight: int
) -> None:
    for start in range(0, len(total), BLOCK_SIZE):
        block = slice(start, start + BLOCK_SIZE)
        total[block] += np.multiply(tensor[block], weight, dtype=np.float64)
