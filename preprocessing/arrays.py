"""Array type aliases and the intensity range that the pipeline's stages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

WHITE = 65535

UInt16Image = NDArray[np.uint16]
FloatArray = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
# Left, top, right and bottom, as fractions of the image's width and height.
BoundingBox = tuple[float, float, float, float]
