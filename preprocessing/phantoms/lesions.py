"""Draw the lesion that corresponds to a BI-RADS category.

Lesions are larger and more distinct than real ones, so that a model can learn them from a few
hundred images.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from preprocessing.phantoms import texture
from preprocessing.phantoms.anatomy import Breast
from preprocessing.phantoms.texture import Intensities, Points

PATCH_SHAPE = (160, 160)
PATCH_CENTRE = np.array(PATCH_SHAPE) / 2
CONTOUR_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)


@dataclass(frozen=True)
class Lesion:
    """The category, size and depth of a lesion, which both views of a breast share."""

    birads: int
    radius: float  # In pixels.
    depth: float  # As in `Breast.get_position`.

    @classmethod
    def from_rng(cls, birads: int, rng: Generator) -> Self:
        return cls(birads, radius=rng.uniform(17, 23), depth=rng.uniform(0.35, 0.65))


def add_lesion(breast: Breast, lesion: Lesion, rng: Generator) -> Breast:
    """Return `breast` with one view of `lesion` added; unchanged for BI-RADS 1."""
    if lesion.birads == 1:
        return breast
    layer = RENDERERS_BY_BIRADS[lesion.birads](lesion.radius, rng)
    return breast.add_layer(layer, breast.get_position(lesion.depth, rng.uniform(-0.8, 0.8)))


def _draw_asymmetry(radius: float, rng: Generator) -> Intensities:
    return 0.3 * texture.blur_drawing(
        texture.fill_polygons(PATCH_SHAPE, [_generate_margin(1.2 * radius, 0.3, rng)]), 7
    )


def _draw_benign_calcifications(radius: float, rng: Generator) -> Intensities:
    """Draw calcifications in distinct grid cells, because two adjacent ones resemble a clip."""
    cells = rng.choice(25, rng.integers(7, 13), replace=False)
    offsets = np.column_stack(np.divmod(cells, 5)) - 2 + rng.uniform(-0.25, 0.25, (len(cells), 2))
    centres = PATCH_CENTRE + 1.1 * radius * offsets
    return 0.95 * _draw_discs(centres, rng.uniform(1.6, 3.2, len(centres)))


def _draw_circumscribed_mass(radius: float, rng: Generator) -> Intensities:
    return 0.52 * texture.blur_drawing(
        texture.fill_polygons(PATCH_SHAPE, [_generate_margin(0.8 * radius, 0.07, rng)]), 1.6
    )


def _draw_irregular_mass(radius: float, rng: Generator) -> Intensities:
    lobes = [
        texture.fill_polygons(PATCH_SHAPE, [_generate_margin(1.25 * radius, 0.26, rng)])
        for _ in range(2)
    ]
    mottle = 1 + 0.1 * texture.generate_fractal_noise(PATCH_SHAPE, rng, coarsest=8, finest=4)
    mass = texture.blur_drawing(lobes[0] // 2 + lobes[1] // 2, 2.5)
    return np.asarray(0.68 * mottle * mass, np.float32)


def _draw_spiculated_mass(radius: float, rng: Generator) -> Intensities:
    core = texture.blur_drawing(
        texture.fill_polygons(PATCH_SHAPE, [_generate_margin(1.15 * radius, 0.16, rng)]), 3.5
    )
    angles = rng.uniform(0, 2 * np.pi, 34)
    roots = PATCH_CENTRE + 0.8 * radius * texture.to_unit_vectors(angles[:, None] + (-0.13, 0.13))
    tips = PATCH_CENTRE + radius * rng.uniform(
        1.9, 3.2, (len(angles), 1)
    ) * texture.to_unit_vectors(angles)
    spicules = texture.fill_polygons(PATCH_SHAPE, np.concatenate([roots, tips[:, None]], axis=1))
    cluster = PATCH_CENTRE + rng.normal(0, radius, (24, 2))
    microcalcifications = _draw_discs(cluster, rng.uniform(0.4, 0.9, len(cluster)))
    mass = np.maximum(0.84 * core, 0.42 * texture.blur_drawing(spicules, 1.3))
    return np.asarray(mass + 0.7 * microcalcifications, np.float32)


def _generate_margin(radius: float, roughness: float, rng: Generator) -> Points:
    """Return a closed contour whose radius varies by about the fraction `roughness`."""
    frequencies = np.arange(2, 9)[:, None]
    phases = rng.uniform(0, 2 * np.pi, frequencies.shape)
    ripples = rng.normal(0, 1, frequencies.shape) * np.cos(frequencies * CONTOUR_ANGLES + phases)
    radii = radius * np.exp(roughness * (ripples / np.sqrt(frequencies)).sum(axis=0))
    return np.asarray(PATCH_CENTRE + radii[:, None] * texture.to_unit_vectors(CONTOUR_ANGLES))


def _draw_discs(centres: Points, radii: Points) -> Intensities:
    discs = centres[:, None] + radii[:, None, None] * texture.to_unit_vectors(CONTOUR_ANGLES[::6])
    return texture.blur_drawing(texture.fill_polygons(PATCH_SHAPE, discs), 0.6)


RENDERERS_BY_BIRADS: dict[int, Callable[[float, Generator], Intensities]] = {
    0: _draw_asymmetry,  # Incomplete assessment: needs additional imaging.
    2: _draw_benign_calcifications,
    3: _draw_circumscribed_mass,
    4: _draw_irregular_mass,
    5: _draw_spiculated_mass,
    6: _draw_spiculated_mass,  # Drawn like BI-RADS 5; the malignancy is biopsy-proven.
}
