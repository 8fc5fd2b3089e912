"""Drawing primitives for synthetic artefacts."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.arrays import FloatArray
from preprocessing.bad.inputs import CANVAS_SIZE

WORDS = ("L", "R", "CC", "MLO", "ML", "L CC", "R CC", "L MLO", "R MLO", "LMLO", "RCC", "LEFT")
ALPHABETS = (string.ascii_uppercase + " ", string.ascii_letters + "  ,.", string.digits + "/-: ")


def create_canvas() -> FloatArray:
    return np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.float32)


def generate_smooth_noise(grid_size: int, rng: Generator) -> FloatArray:
    """Return noise of about unit variance, interpolated from a grid of `grid_size` per side."""
    noise = rng.standard_normal((grid_size, grid_size), np.float32)
    return np.asarray(cv2.resize(noise, (CANVAS_SIZE, CANVAS_SIZE), interpolation=cv2.INTER_LINEAR))


def sample_point(region: FloatArray, rng: Generator) -> tuple[int, int]:
    """Return a random (x, y) where `region` exceeds 0.5, or any (x, y) if no pixel exceeds 0.5."""
    rows, columns = np.nonzero(region[::4, ::4] > 0.5)
    if not rows.size:
        return int(rng.integers(CANVAS_SIZE)), int(rng.integers(CANVAS_SIZE))
    index = rng.integers(rows.size)
    return 4 * int(columns[index]), 4 * int(rows[index])


def render_random_text(rng: Generator) -> FloatArray:
    """Render one to four lines of random text, each about 40 px high, tightly cropped."""
    text_image = np.zeros((260, 900), np.uint8)
    font, thickness = int(rng.choice([0, 1, 2, 3, 4, 6])), int(rng.integers(1, 5))
    for line in range(rng.choice([1, 1, 1, 2, 2, 3, 4])):
        letters = "".join(rng.choice(list(rng.choice(ALPHABETS)), rng.integers(1, 14))).strip()
        text = letters if letters and rng.random() < 0.5 else str(rng.choice(WORDS))
        cv2.putText(
            text_image, text, (12, 55 + 58 * line), font, 1.6, (255,), thickness, cv2.LINE_AA
        )
    dilation_size = int(rng.choice([0, 0, 3, 5]))
    if dilation_size:
        text_image = np.asarray(
            cv2.dilate(text_image, np.ones((dilation_size, dilation_size), np.uint8)), np.uint8
        )
    left, top, width, height = cv2.boundingRect(text_image)
    return (
        text_image[top : top + max(height, 2), left : left + max(width, 2)].astype(np.float32) / 255
    )


def paste_patch(patch: FloatArray, centre: tuple[float, float], degrees: float) -> FloatArray:
    """Return an empty canvas with `patch` at `centre`, rotated by `degrees`."""
    patch_centre = (patch.shape[1] / 2, patch.shape[0] / 2)
    matrix = cv2.getRotationMatrix2D(patch_centre, degrees, 1)
    matrix[:, 2] += np.subtract(centre, patch_centre)
    return np.asarray(cv2.warpAffine(patch, matrix, (CANVAS_SIZE, CANVAS_SIZE)), np.float32)
