"""Defects that make a mammogram unsuitable for training: foreign bodies and image artefacts.

No defect moves the breast, so its mask remains correct for all visible tissue.
"""

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.phantoms import texture
from preprocessing.phantoms.anatomy import HEIGHT, Breast
from preprocessing.phantoms.texture import Intensities

LABEL_SHAPE = (52, 88)
LABEL_MARGIN = 18


def add_implant(breast: Breast, rng: Generator) -> Breast:
    """Add a silicone implant to `breast`: a smooth, nearly white dome at the chest wall."""
    half_width = breast.nipple[0] * rng.uniform(0.52, 0.62)
    half_height = HEIGHT * rng.uniform(0.2, 0.23)
    x = np.linspace(-1, 1, int(2 * half_width), dtype=np.float32)
    y = np.linspace(-1, 1, int(2 * half_height), dtype=np.float32)
    thickness = np.sqrt((1 - x**2 - y[:, None] ** 2).clip(0, None))
    return breast.add_layer(0.94 * np.tanh(5 * thickness), breast.get_position(0.93, 0))


def add_clips(breast: Breast, rng: Generator) -> Breast:
    """Add surgical clips to `breast`: three to six white bars of about 6 mm, in a ring."""
    clip_count = rng.integers(3, 7)
    directions = texture.to_unit_vectors(np.linspace(0, 2 * np.pi, clip_count, endpoint=False))
    centres = 48 + rng.uniform(16, 34, (clip_count, 1)) * directions
    half_bars = 6.5 * texture.to_unit_vectors(rng.uniform(0, np.pi, clip_count))
    bars = texture.draw_polylines(
        (96, 96), np.stack([centres - half_bars, centres + half_bars], 1), width=2
    )
    position = breast.get_position(rng.uniform(0.55, 0.75), rng.uniform(-0.6, 0.6))
    return breast.add_layer(1.1 * texture.blur_drawing(bars, 0.5), position)


def truncate_readout(pixels: Intensities, rng: Generator) -> Intensities:
    """Simulate an incomplete detector readout by setting the lower rows of `pixels` to 0."""
    truncated = pixels.copy()
    truncated[round(HEIGHT * rng.uniform(0.55, 0.65)) :] = 0
    return truncated


def overexpose_image(pixels: Intensities, rng: Generator) -> Intensities:
    """Scale `pixels` so that at least half of the breast saturates."""
    saturation_level = np.quantile(pixels[pixels > 0], rng.uniform(0.3, 0.5))
    return np.asarray(np.minimum(pixels / saturation_level, 1), np.float32)


def burn_label(
    pixels: Intensities, text: str, *, on_left: bool, plate: bool = False
) -> Intensities:
    """Draw `text` above the word PHANTOM in an upper corner; `plate` adds a film's marker plate."""
    label = np.full(LABEL_SHAPE, 110 if plate else 0, np.uint8)
    cv2.putText(label, text, (6, 25), cv2.FONT_HERSHEY_DUPLEX, 0.7, 245, 1, cv2.LINE_AA)
    cv2.putText(label, "PHANTOM", (6, 43), cv2.FONT_HERSHEY_SIMPLEX, 0.42, 245, 1, cv2.LINE_AA)
    height, width = LABEL_SHAPE
    left = LABEL_MARGIN if on_left else pixels.shape[1] - LABEL_MARGIN - width
    labelled = pixels.copy()
    corner = labelled[LABEL_MARGIN : LABEL_MARGIN + height, left : left + width]
    np.maximum(corner, texture.blur_drawing(label, 0.5), out=corner)
    return labelled


def simulate_film_scan(pixels: Intensities, rng: Generator) -> Intensities:
    """Simulate digitised film: add uneven fog, grain and bright borders to `pixels`."""
    height, width = pixels.shape
    slope = np.linspace(0, rng.uniform(-0.02, 0.02), height, dtype=np.float32)
    fog = rng.uniform(0.06, 0.1) + slope[:, None]
    film = fog + (1 - fog) * pixels + 0.025 * texture.generate_uniform_noise(pixels.shape, rng)

    # The film is slightly skewed in the scanner.
    skew = np.linspace(-1, 1, width, dtype=np.float32) * rng.uniform(-2.5, 2.5)
    rows = np.arange(14, dtype=np.float32)[:, None]
    for strip, tilt in ((film[:14], skew), (film[:-15:-1], -skew)):
        strip += (0.97 - strip) * (rng.uniform(4, 10) + tilt - rows).clip(0, 1)
    return np.asarray(film.clip(0, 1), np.float32)
