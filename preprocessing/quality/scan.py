"""The input of every quality check: an 8-bit image, its thumbnail and its breast mask."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from preprocessing.arrays import WHITE, BoundingBox, Mask, UInt16Image
from preprocessing.transforms import imaging
from preprocessing.transforms.geometry import OrientationTransform

THUMBNAIL_SIZE = 256

UInt8Image = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Scan:
    image: UInt8Image  # In the source orientation.
    thumbnail: UInt8Image  # At most THUMBNAIL_SIZE pixels per side; chest wall on the left.
    point_samples: UInt8Image  # As `thumbnail`, but subsampled instead of averaged.
    breast_mask: Mask  # In thumbnail coordinates.
    orientation: OrientationTransform

    @classmethod
    def from_image(cls, image: UInt16Image, mask: Mask, orientation: OrientationTransform) -> Self:
        pixels = np.asarray(cv2.convertScaleAbs(image, alpha=255 / WHITE), np.uint8)
        # Area averaging is several times faster with an integer step than with a fractional one.
        step = min(math.ceil(max(image.shape) / THUMBNAIL_SIZE), min(image.shape))
        height, width = image.shape[0] // step, image.shape[1] // step
        thumbnail = imaging.resize_image(pixels[: height * step, : width * step], (height, width))
        grid = np.s_[step // 2 : height * step : step, step // 2 : width * step : step]
        return cls(
            image=pixels,
            thumbnail=orientation.reorient_image(thumbnail).copy(),
            point_samples=orientation.reorient_image(pixels[grid]).copy(),
            breast_mask=orientation.reorient_image(mask[grid]).copy(),
            orientation=orientation,
        )

    def compute_source_box(self, mask: Mask) -> BoundingBox:
        """Return the bounding box in the source image of `mask`, a thumbnail mask."""
        return imaging.get_bounding_box(self.orientation.restore_image(mask))

    def compute_interior_mask(self, margin: int) -> Mask:
        """Return the part of the breast at least `margin` thumbnail pixels from the background.

        The chest wall edge is not eroded, because tissue continues behind it. The other image
        edges are, because the skin line may be just outside them.
        """
        kernel = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
        padded_mask = np.pad(self.breast_mask, ((1, 1), (0, 1)))
        return cv2.erode(padded_mask.view(np.uint8), kernel)[1:-1, :-1] > 0
