"""Render stored values as a downscaled display image, without a full-size intermediate."""

import math

import numpy as np

from preprocessing.arrays import UInt16Image
from preprocessing.io.source import Pixels
from preprocessing.transforms import imaging

_STRIP_ROWS = 32  # The row count of a strip, chosen so that a strip fits in the CPU cache.


def render_image(pixels: Pixels, *, inverted: bool, max_side: int) -> UInt16Image:
    """Apply the LUT of `pixels`, then area-average to at most `max_side` pixels per side."""
    lut, stored_values = pixels.build_lut(inverted=inverted), pixels.stored_values
    row_count = len(stored_values)
    scale = min(1, max_side / max(stored_values.shape))
    height, width = (max(1, round(length * scale)) for length in stored_values.shape)
    # A strip can be downscaled vertically only if it ends on an output row boundary.
    period = row_count // math.gcd(row_count, height)
    if period <= _STRIP_ROWS:
        strip_height, intermediate_height = _STRIP_ROWS // period * period, height
    else:
        strip_height, intermediate_height = _STRIP_ROWS, row_count
    intermediate = np.empty((intermediate_height, width), np.uint16)
    for top in range(0, row_count, strip_height):
        target_top = top * intermediate_height // row_count
        target_bottom = (top + strip_height) * intermediate_height // row_count
        target = intermediate[target_top:target_bottom]
        target[:] = imaging.resize_image(
            lut.take(stored_values[top : top + strip_height], mode="wrap"), target.shape
        )
    return imaging.resize_image(intermediate, (height, width))
