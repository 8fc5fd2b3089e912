"""The eight combinations of transposing and flipping an image."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class OrientationTransform:
    """An optional transpose, then an optional horizontal flip and vertical flip."""

    transpose: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False

    def reorient_image[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        image = image.T if self.transpose else image
        return image[:: -1 if self.flip_vertical else 1, :: -1 if self.flip_horizontal else 1]

    def restore_image[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        image = replace(self, transpose=False).reorient_image(image)
        return image.T if self.transpose else image
