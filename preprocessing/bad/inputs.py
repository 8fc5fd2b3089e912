"""Network input construction, shared by training and inference."""

import cv2
import numpy as np

from preprocessing.arrays import FloatArray
from preprocessing.transforms.geometry import OrientationTransform

CANVAS_SIZE = 512  # Every image is first resized to a square of this size.
INPUT_SIZE = 256
CHANNEL_COUNT = 4


def compute_canonical_orientation(canvas: FloatArray) -> OrientationTransform:
    """Return the transform that moves the centroid of `canvas` to the top left.

    The network input is then invariant to 90-degree rotations and flips of the image.
    """
    moments = cv2.moments(canvas - canvas.min())
    centre = (CANVAS_SIZE - 1) / 2 * moments["m00"]
    x_moment, y_moment = moments["m10"] - centre, moments["m01"] - centre
    transposed = abs(y_moment) > abs(x_moment)
    if transposed:
        x_moment, y_moment = y_moment, x_moment
    return OrientationTransform(
        transposed, flip_horizontal=x_moment > 0, flip_vertical=y_moment > 0
    )


def build_channels(canvas: FloatArray) -> FloatArray:
    """Return four channels of `canvas`: intensity, log intensity, edges and bright strokes."""
    low, high = np.quantile(canvas[::6, ::6], [0.005, 0.995]).astype(np.float32)
    canvas = (canvas - low) / max(high - low, 0.05 * np.ptp(canvas), np.float32(1e-9))
    image = downscale_canvas(canvas).clip(0, 1.5)
    log_intensity = np.log1p(200 * image) / np.float32(np.log(200))
    edges = np.tanh(40 * (image - cv2.GaussianBlur(image, (0, 0), 3)))
    row_maxima = np.maximum(canvas[::2], canvas[1::2])
    strokes = 4 * (np.maximum(row_maxima[:, ::2], row_maxima[:, 1::2]).clip(0, 1.5) - image)
    return np.stack([image, log_intensity, edges, strokes])


def downscale_canvas(canvas: FloatArray) -> FloatArray:
    return np.asarray(
        cv2.resize(canvas, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA), np.float32
    )
