"""The record of one training image and its mask, before augmentation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import UInt16Image


@dataclass(frozen=True)
class TrainingExample:
    """A mammogram and its mask at canvas size: chest wall on the left, superior side up."""

    image: UInt16Image
    mask: NDArray[np.uint8]  # The fraction of each pixel that is breast, from 0 to 255.
    view: str  # "CC", "MLO", or "" if unknown.
    is_clean: bool  # Whether the background is constant, with no fog and no real label.
