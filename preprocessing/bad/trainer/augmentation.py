"""Geometric and intensity augmentation, to simulate other breasts and other scanners."""

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.arrays import WHITE, FloatArray
from preprocessing.bad.inputs import CANVAS_SIZE
from preprocessing.bad.trainer.drawing import create_canvas, generate_smooth_noise, sample_point
from preprocessing.bad.trainer.example import TrainingExample
from preprocessing.transforms import imaging


def augment_geometry(example: TrainingExample, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """Return the image and mask of `example`, randomly scaled, sheared and translated.

    The chest wall stays on the left edge.
    """
    image, mask = example.image.astype(np.float32) / WHITE, example.mask.astype(np.float32) / 255
    if rng.random() < 0.2:
        return image, mask
    if rng.random() < 0.1:  # Simulate an archive whose images are cropped to the breast.
        crop = imaging.get_bounding_slices(mask > 0.5)
        return imaging.resize_image(image[crop], image.shape), imaging.resize_image(
            mask[crop], mask.shape
        )
    # The warp replicates the last column, so that column must be air.
    image[:, -1] = np.where(mask[:, -1] > 0, image.min(), image[:, -1])
    mask[:, -1] = 0
    x_scale = rng.uniform(0.35, 0.8) if rng.random() < 0.25 else rng.uniform(0.8, 1.3)
    # Tissue at the top or bottom edge must remain at that edge, or replication would smear it.
    touches_top_or_bottom = mask[[0, -1], CANVAS_SIZE // 8 :].any()
    y_scale = rng.uniform(1, 1.25) if touches_top_or_bottom else rng.uniform(0.7, 1.2)
    shift = (1 - y_scale) * CANVAS_SIZE * rng.random()
    shear = rng.normal(0, 0.03 if touches_top_or_bottom else 0.1)
    matrix = np.array([[x_scale, 0, -rng.uniform(0, 12)], [shear, y_scale, shift]])
    image, mask = (
        np.asarray(cv2.warpAffine(layer, matrix, layer.shape, borderMode=cv2.BORDER_REPLICATE), "f")
        for layer in (image, mask)
    )
    return image, mask


def augment_intensity(
    image: FloatArray, mask: FloatArray, rng: Generator, *, is_digital: bool
) -> FloatArray:
    """Randomise the gamma and gain of `image` and, if `is_digital`, its skin line.

    Vendors' processing differs most at the skin line.
    """
    if is_digital and rng.random() < 0.6:
        tissue = image[::8, ::8][mask[::8, ::8] > 0.9]
        depth = cv2.distanceTransform((mask > 0.5).view(np.uint8), cv2.DIST_L2, 3)
        if tissue.size > 20 and rng.random() < 0.6:
            low, high = np.quantile(tissue, [0.03, 0.995]).astype(np.float32)
            low *= rng.uniform(0.5, 1)
            image = ((image - low) / max(high - low, 0.05)).clip(rng.uniform(0.015, 0.1), 1) * mask
        if rng.random() < 0.65:  # Intensity falls off towards the skin line, as on film.
            fade = 1 - np.exp(depth / -rng.uniform(3, 45))
            image = image * np.maximum(fade, rng.uniform(0.01, 0.12))
        if rng.random() < 0.3:  # Enhanced skin.
            image = image + rng.uniform(0.05, 0.4) * mask * np.exp(depth / -rng.uniform(1, 3))
    if rng.random() < 0.7:
        image = image.clip(0, None) ** np.float32(np.exp(rng.normal(0, 0.25)))
    gain = rng.uniform(1.2, 3) if rng.random() < 0.06 else rng.uniform(0.5, 1.1)
    return np.asarray((image * gain).clip(0, 1), np.float32)


def add_dense_structures(image: FloatArray, mask: FloatArray, rng: Generator) -> FloatArray:
    """Add bright structures inside `mask`: implants, clips, calcifications and masses."""
    layer = create_canvas()
    if rng.random() < 0.07:
        _, y = sample_point(mask, rng)
        axes = (int(rng.uniform(40, 220)), int(rng.uniform(60, 170)))
        centre = (int(rng.uniform(-30, 90)), (y + CANVAS_SIZE // 2) // 2)
        cv2.ellipse(layer, centre, axes, 0, 0, 360, (rng.uniform(0.5, 1),), -1)
    if rng.random() < 0.25:
        cluster_centre, is_clip = np.array(sample_point(mask, rng)), rng.random() < 0.5
        for _ in range(rng.integers(1, 10)):
            start = cluster_centre + rng.normal(0, 16, 2)
            end = start + rng.normal(0, 7 if is_clip else 0.5, 2)
            endpoints = (tuple(map(int, start)), tuple(map(int, end)))
            cv2.line(layer, *endpoints, (rng.uniform(0.6, 1),), int(rng.integers(1, 4)))
    if rng.random() < 0.08:
        cv2.circle(
            layer, sample_point(mask, rng), int(rng.uniform(3, 30)), (rng.uniform(0.3, 1),), -1
        )
    if not layer.any():
        return image
    blurred_layer = cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.4, 1.2)) * mask
    return np.asarray(image + (1 - image) * blurred_layer, np.float32)


def generate_non_mammogram(rng: Generator) -> FloatArray:
    """Return a random image that is not a mammogram."""
    image = create_canvas() + rng.random()
    if rng.random() < 0.6:
        image += rng.uniform(0, 0.5) * generate_smooth_noise(int(2 ** rng.uniform(1, 9)), rng)
    shape_count = int(rng.integers(0, 12))
    if rng.random() >= 0.5:
        shape_count = 0
    for _ in range(shape_count):
        x, y, width, height = map(int, rng.integers(0, CANVAS_SIZE, 4))
        if rng.random() < 0.7:
            cv2.rectangle(image, (x, y), (width, height), (rng.random(),), -1)
        else:
            cv2.circle(image, (x // 2 + 128, y // 2 + 128), width // 4, (rng.random(),), -1)
    return image.clip(0, 1)
