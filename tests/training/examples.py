"""Small inputs that the training tests share."""

import numpy as np

from training.config import ModelSpec, Normalisation, TrainingConfig
from training.data.datasets import InMemoryDataset

SPEC = ModelSpec("small", Normalisation(offset=0.3, scale=0.1), pipeline_version=1, input_size=32)
CONFIG = TrainingConfig(epochs=1, learning_rate=1e-3, batch_size=8)


def build_spotted_images(image_count, seed=0):
    """Return `image_count` noise images, with a bright square for label 5 but not for label 1."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(15000, 25000, (image_count, 32, 32), np.uint16)
    for image in pixels[1::2]:
        top, left = rng.integers(0, 24, 2)
        image[top : top + 8, left : left + 8] = 60000
    return InMemoryDataset(pixels, [(1, 5)[index % 2] for index in range(image_count)])


def are_weights_equal(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
