"""Build the model input: the masked breast, reoriented, cropped and resized to a square."""

import numpy as np

from preprocessing.arrays import Mask, UInt16Image
from preprocessing.transforms import imaging
from preprocessing.transforms.geometry import OrientationTransform

# No detector has a larger pixel aspect ratio, so a larger value indicates an invalid tag.
_MAX_ASPECT_RATIO = 4


def crop_and_resize(
    image: UInt16Image,
    mask: Mask,
    orientation: OrientationTransform,
    spacing: tuple[float, float] | None,
    size: int,
) -> UInt16Image:
    """Return the part of `image` under `mask`, reoriented, in a square of `size` pixels.

    The physical aspect ratio from `spacing` is preserved. The chest wall is on the left edge
    and the background is 0.
    """
    mask = imaging.resize_mask(mask, image.shape)
    crop = imaging.get_bounding_slices(mask)
    breast = image[crop] * mask[crop]
    aspect_ratio = spacing[0] / spacing[1] if spacing else 1
    if not 1 / _MAX_ASPECT_RATIO <= aspect_ratio <= _MAX_ASPECT_RATIO:
        aspect_ratio = 1
    extent = breast.shape[0] * aspect_ratio, breast.shape[1]
    shape = tuple(max(1, round(size * length / max(extent))) for length in extent)
    resized = orientation.reorient_image(imaging.resize_image(breast, shape))

    square = np.zeros((size, size), np.uint16)
    top = (size - resized.shape[0]) // 2
    square[top : top + resized.shape[0], : resized.shape[1]] = resized
    return square
