"""Synthetic artefacts for augmentation: labels, tape, fog, dust, scanner lines and borders."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.arrays import FloatArray
from preprocessing.bad.inputs import CANVAS_SIZE
from preprocessing.bad.trainer.drawing import (
    create_canvas,
    generate_smooth_noise,
    paste_patch,
    render_random_text,
    sample_point,
)
from preprocessing.transforms import imaging

PIXEL_INDICES = np.arange(CANVAS_SIZE, dtype=np.float32)


@dataclass
class Scene:
    """An image and its two ground-truth masks on the canvas, each with values from 0 to 1."""

    image: FloatArray
    breast: FloatArray
    foreign: FloatArray  # Mask of labels and borders, including those over tissue.

    def blend_intensity(self, opacity: FloatArray, intensity: float | FloatArray) -> None:
        self.image = self.image + opacity * (intensity - self.image)


def add_fog(scene: Scene, rng: Generator) -> None:
    level = rng.uniform(0.01, 0.15) if rng.random() < 0.5 else rng.uniform(0.1, 0.45)
    fog = level * (1 + rng.uniform(0, 0.25) * generate_smooth_noise(int(rng.integers(2, 7)), rng))
    grain = generate_smooth_noise(int(rng.choice([CANVAS_SIZE, CANVAS_SIZE, 256, 128])), rng)
    grain *= np.exp(rng.uniform(np.log(0.002), np.log(0.08)))
    if rng.random() < 0.3:  # Streaks in the scan direction.
        streaks = rng.normal(0, rng.uniform(0.001, 0.012), CANVAS_SIZE).astype(np.float32)
        grain += streaks if rng.random() < 0.5 else streaks[:, None]
    variant = rng.random()
    if variant < 0.55:
        scene.image = fog + (1 - fog * rng.integers(2)) * scene.image + grain
    elif variant < 0.7:
        attenuation = min(1, 0.5 * float((scene.image * scene.breast).max()))
        scene.image = np.maximum(scene.image, (fog + grain) * attenuation)
    else:  # Only the air is grey.
        scene.blend_intensity(1 - scene.breast, fog + grain)


def add_label(scene: Scene, rng: Generator) -> None:
    """Add text, a plate, or both to `scene`: in the air, on the skin line or over tissue."""
    text = render_random_text(rng)
    scale = np.exp(rng.uniform(np.log(0.14), np.log(0.9)))
    height, width = (
        max(3, round(length * scale * rng.uniform(0.75, 1.35))) for length in text.shape
    )
    text = imaging.resize_image(text, (height, min(width, 300)))[:, :: rng.choice([1, 1, -1])]
    base_intensity = (
        rng.uniform(0.15, 0.7) if rng.random() < 0.25 else min(1, rng.uniform(0.7, 1.3))
    )
    opacity, intensities = text, np.full_like(text, base_intensity)
    variant = rng.random()
    if variant < 0.45:
        text = np.pad(text, rng.integers(2, 12, (2, 2)))
        if variant < 0.15:  # A plate or marker without text.
            text = np.zeros(rng.integers(8, 100, 2).tolist(), np.float32)
        text_intensity = rng.choice([0, 1, rng.random()])
        opacity = np.ones_like(text)
        intensities = np.asarray(
            base_intensity + text * (text_intensity - base_intensity), np.float32
        )
        if variant < 0.04:
            rows, columns = (np.linspace(-1, 1, length) ** 2 for length in text.shape)
            opacity = (rows[:, None] + columns < 1).astype(np.float32)
    degrees = rng.choice([0, 0, 0, 90, 270, rng.normal(0, 8), rng.uniform(0, 360)])
    centre = _sample_label_position(scene.breast, max(opacity.shape) / 2, rng)
    opacity, intensity = (
        paste_patch(layer, centre, degrees) for layer in (opacity, intensities * opacity)
    )
    labelled_image = scene.image * (1 - opacity) + intensity
    if rng.random() < 0.4:
        labelled_image = np.maximum(scene.image, labelled_image)
    # Text with the same intensity as the tissue is invisible, so it is not in the target.
    visible_mask = imaging.dilate_mask(np.abs(labelled_image - scene.image) > 0.04, 3) & (
        opacity > 0.1
    )
    scene.image = labelled_image
    scene.foreign = np.maximum(scene.foreign, imaging.dilate_mask(visible_mask, 1))


def _sample_label_position(
    breast: FloatArray, label_radius: float, rng: Generator
) -> tuple[float, float]:
    variant = rng.random()
    if variant < 0.45:
        return sample_point(1 - breast, rng)
    if variant < 0.55:
        return sample_point(breast, rng)
    blurred = np.asarray(cv2.blur(breast, (9, 9)), np.float32)
    x, y = sample_point(blurred * (1 - breast) * 4, rng)
    return x + label_radius * rng.uniform(-0.2, 1), y + rng.normal(0, label_radius / 4)


def add_tape(scene: Scene, rng: Generator) -> None:
    """Add a translucent strip to `scene`. The breast mask is unchanged."""
    strip = np.ones((int(rng.uniform(6, 55)), int(rng.uniform(50, 700))), np.float32)
    strip[[0, -1]] = rng.uniform(1, 2)
    x, y = sample_point(1 - scene.breast, rng)
    centre = (x, rng.choice([y, y, rng.uniform(0, 70)]))
    opacity = paste_patch(
        strip, centre, rng.choice([0, 90, rng.normal(0, 10), rng.uniform(0, 180)])
    )
    opacity *= 1 + rng.uniform(0, 0.25) * generate_smooth_noise(int(rng.integers(3, 60)), rng)
    scene.blend_intensity(opacity.clip(0, 2) * np.exp(rng.uniform(np.log(0.03), np.log(0.6))), 1)


def add_scanner_lines(scene: Scene, rng: Generator) -> None:
    profile = np.zeros(CANVAS_SIZE, np.float32)
    for start in rng.integers(0, CANVAS_SIZE, rng.integers(1, 7)):
        profile[start : start + rng.choice([1, 1, 2, 3, 4])] = rng.uniform(0.05, 1)
    opacity = create_canvas() + (profile if rng.random() < 0.5 else profile[:, None])
    scene.blend_intensity(opacity, rng.choice([1, 1, 1, 0.6, 0]))


def add_dust_and_redactions(scene: Scene, rng: Generator) -> None:
    """Add dust and black redaction patches to `scene`."""
    dust = create_canvas()
    for x, y, size in rng.integers(0, CANVAS_SIZE, (rng.integers(0, 25), 3)).tolist():
        cv2.circle(dust, (x, y), size % 3, (rng.uniform(0.1, 1),), -1)
    scene.blend_intensity(dust, 1)
    for _ in range(rng.integers(0, 3)):
        patch = np.ones(rng.integers(10, 110, 2).tolist(), np.float32)
        opacity = paste_patch(patch, sample_point(1 - scene.breast, rng), rng.normal(0, 6))
        scene.blend_intensity(opacity * (1 - scene.breast) * rng.uniform(0.5, 1), 0)


def add_borders(scene: Scene, rng: Generator) -> None:
    """Add bright film-scanner borders to `scene`. The borders occlude the breast."""
    intensity = min(1, rng.uniform(0.55, 1.3))
    has_border = rng.random(4) < rng.choice([0.35, 0.6, 1])
    for rotation_count in np.flatnonzero(has_border).tolist():
        depth = np.exp(rng.uniform(np.log(1.5), np.log(40)))
        edge = depth + (PIXEL_INDICES - CANVAS_SIZE / 2) * rng.choice([0, rng.normal(0, 0.015)])
        edge += rng.choice([0, 0, 1.5]) * generate_smooth_noise(12, rng)[0]
        rows = PIXEL_INDICES[:80, None]
        opacity = create_canvas()
        opacity[:80] = ((edge - rows) / rng.choice([1, 1, 2, 5]) + 0.5).clip(0, 1)
        occlusion = np.rot90(opacity.copy(), rotation_count)
        if rng.random() < 0.15:  # A bright bar with a dark margin outside it.
            scene.blend_intensity(occlusion, 0)
            opacity[: int(depth * rng.uniform(0.2, 0.7))] = 0
        if rng.random() < 0.12:  # Glare across the film's edge.
            glow = create_canvas() + rng.uniform(0.1, 0.4) * np.exp(
                PIXEL_INDICES[:, None] / -rng.uniform(8, 40)
            )
            scene.blend_intensity(np.rot90(glow, rotation_count), intensity)
        scene.blend_intensity(np.rot90(opacity, rotation_count), intensity * rng.uniform(0.9, 1))
        scene.breast = scene.breast * (1 - occlusion)
        scene.foreign = np.asarray(np.maximum(scene.foreign, np.rot90(opacity, rotation_count)))


def add_padding(scene: Scene, rng: Generator) -> None:
    """Pad `scene` with black pixels, including on the chest wall side, to simulate an archive."""
    height = CANVAS_SIZE if rng.random() < 0.7 else int(rng.uniform(0.7, 1) * CANVAS_SIZE)
    width = int(rng.uniform(0.35, 1) * CANVAS_SIZE)
    top, left = (
        int((CANVAS_SIZE - length) * rng.choice([0.5, rng.random()])) for length in (height, width)
    )
    margins = ((top, CANVAS_SIZE - height - top), (left, CANVAS_SIZE - width - left))
    scene.image, scene.breast, scene.foreign = (
        np.pad(imaging.resize_image(layer.astype(np.float32), (height, width)), margins)
        for layer in (scene.image, scene.breast, scene.foreign)
    )
