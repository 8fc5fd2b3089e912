"""Draw a healthy breast and its ground-truth mask: chest wall on the left, superior side up."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from preprocessing.phantoms import texture
from preprocessing.phantoms.texture import Intensities, Points

View = Literal["CC", "MLO"]

HEIGHT, WIDTH = 512, 416
MM_PER_PIXEL = 0.46  # A detector of 24 x 19 cm.

# Skin line control points, top to bottom: x as a fraction of `nipple_distance`, y of `HEIGHT`.
OUTLINES: dict[View, list[tuple[float, float]]] = {
    "CC": [
        (0, 0.04), (0.1, 0.08), (0.48, 0.13), (0.9, 0.3), (1.04, 0.5),
        (0.9, 0.71), (0.48, 0.87), (0.1, 0.91), (0, 0.96),
    ],
    "MLO": [
        (0.52, -0.05), (0.56, 0.12), (0.74, 0.3), (0.96, 0.48), (1.05, 0.66),
        (0.82, 0.85), (0.4, 0.9), (0.1, 0.86), (0.07, 0.97), (0, 1.02),
    ],
}  # fmt: skip


@dataclass(frozen=True)
class BreastAnatomy:
    """The anatomy that a patient's four views share."""

    nipple_distance: float  # From the chest wall to the nipple, in pixels.
    density: float  # From 0, fatty, to 1, extremely dense.

    @classmethod
    def from_rng(cls, rng: Generator) -> Self:
        return cls(nipple_distance=rng.uniform(190, 290), density=rng.beta(2, 2.5))


@dataclass(frozen=True, eq=False)
class Breast:
    pixels: Intensities
    mask: NDArray[np.bool_]
    nipple: Points
    base: Points  # The centre of the breast at the chest wall.

    def get_position(self, depth: float, lateral_offset: float) -> Points:
        """Return the (x, y) position at `depth` and `lateral_offset`.

        `depth` is 0 at the nipple and 1 at the chest wall. `lateral_offset` spans the gland from -1
        (top of the image) to 1 (bottom).
        """
        axis = self.base - self.nipple
        normal = np.array([axis[1], -axis[0]]) / np.hypot(*axis)
        half_width = 0.2 * HEIGHT * np.sqrt(depth)
        return np.asarray(self.nipple + depth * axis + lateral_offset * half_width * normal)

    def add_layer(self, layer: Intensities, centre: Points) -> Self:
        """Return a copy with an object at `centre` that absorbs the fraction `layer` of X-rays."""
        top, left = np.rint(centre[::-1]).astype(int) - np.array(layer.shape) // 2
        rows = slice(max(top, 0), min(top + layer.shape[0], HEIGHT))
        columns = slice(max(left, 0), min(left + layer.shape[1], WIDTH))
        visible_layer = layer[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        pixels = self.pixels.copy()
        region = pixels[rows, columns]
        region += (1 - region) * visible_layer.clip(0, 1) * self.mask[rows, columns]
        return replace(self, pixels=pixels)


def draw_breast(anatomy: BreastAnatomy, view: View, rng: Generator) -> Breast:
    """Draw one `view` of a breast. Air is exactly 0, and every pixel in the mask is above 0."""
    skin = _generate_skin_line(anatomy, view, rng)
    nipple = skin[skin[:, 0].argmax()]
    base = np.array([0, HEIGHT * (0.5 if view == "CC" else 0.53)])
    radii = rng.uniform((5, 8), (10, 12))
    nipple_outline = nipple + radii * texture.to_unit_vectors(np.linspace(0, 2 * np.pi, 24))

    # Only the columns that contain breast are computed; the rest is air.
    shape = (HEIGHT, int(nipple[0]) + 14)
    body = texture.fill_polygons(shape, [np.vstack([skin, (-9, skin[-1, 1]), (-9, skin[0, 1])])])
    inside = (body | texture.fill_polygons(shape, [nipple_outline])) > 0
    depth = np.asarray(cv2.distanceTransform(body, cv2.DIST_L2, 5), np.float32)

    # Compression makes the thickness constant, except near the skin line.
    thickness = np.sqrt(1 - np.square(1 - np.minimum(depth / 48, 1)))
    tissue = _generate_tissue(anatomy, depth, nipple, base, rng)
    if view == "MLO":
        muscle = _generate_pectoral_muscle(shape, anatomy, rng)
        tissue += muscle * (rng.uniform(0.14, 0.2) - 0.6 * tissue)
    skin_line = 0.09 * np.maximum(1 - np.abs(depth - 2) / 3, 0)
    intensities = (
        0.17
        + skin_line
        + thickness * (0.15 + tissue)
        + 0.025 * texture.generate_uniform_noise(shape, rng)
    )

    pixels = np.zeros((HEIGHT, WIDTH), np.float32)
    pixels[:, : shape[1]] = intensities.clip(0.05, 1) * inside
    return Breast(pixels=pixels, mask=pixels > 0, nipple=nipple, base=base)


def _generate_skin_line(anatomy: BreastAnatomy, view: View, rng: Generator) -> Points:
    control_points = np.array(OUTLINES[view])
    control_points[1:-1] += rng.normal(0, (0.018, 0.009), (len(control_points) - 2, 2))
    # Height scales with `nipple_distance`. An MLO view always has the axilla at the top edge.
    anchor = 0.5 if view == "CC" else 0.0
    control_points[:, 1] = anchor + (control_points[:, 1] - anchor) * min(
        0.62 + anatomy.nipple_distance / 760, 1
    )
    if view == "MLO":
        control_points[-1, 1] = 1.02
    return texture.smooth_curve(control_points * (anatomy.nipple_distance, HEIGHT))


def _generate_tissue(
    anatomy: BreastAnatomy, depth: Intensities, nipple: Points, base: Points, rng: Generator
) -> Intensities:
    """Return the intensity that gland, ducts, ligaments and vessels add to that of fat."""
    shape = depth.shape
    centre = (nipple + 0.42 * (base - nipple)).astype(np.float32)
    x = (np.arange(shape[1], dtype=np.float32) - centre[0]) / (0.5 * anatomy.nipple_distance)
    y = (np.arange(shape[0], dtype=np.float32) - centre[1]) / (0.27 * HEIGHT)
    # A layer of fat lies between the gland and the skin.
    region = np.outer(np.exp(-(y**2)), np.exp(-(x**2))) * (depth / 26 - 0.2).clip(0, 1)
    lobes = texture.generate_fractal_noise(shape, rng, coarsest=32, finest=2)
    gland = (region * (0.45 + 0.9 * anatomy.density + 0.24 * lobes) - 0.08).clip(0, None)

    starts = rng.uniform((0, 0), shape[::-1], (130, 2))
    ligament_angles = np.arctan2(*(nipple - starts).T[::-1]) + rng.normal(0, 0.3, len(starts))
    ligaments = texture.draw_polylines(
        shape,
        texture.generate_random_walks(starts, ligament_angles, rng, step_length=13, step_count=8),
    )
    duct_angles = np.pi + rng.uniform(-1.1, 1.1, 9)
    ducts = texture.generate_random_walks(
        np.tile(nipple, (9, 1)), duct_angles, rng, step_length=12, step_count=14
    )
    strands = texture.blur_drawing(ligaments | texture.draw_polylines(shape, ducts), 1.1)

    fibres = strands * (0.04 + 0.1 * region) * (1 + 0.7 * lobes).clip(0, 2)
    return np.asarray(0.22 * np.tanh(1.2 * gland) + fibres + 0.012 * lobes, np.float32)


def _generate_pectoral_muscle(
    shape: texture.Shape, anatomy: BreastAnatomy, rng: Generator
) -> Intensities:
    """Return a soft mask of the muscle: 1 inside the wedge at the top left and 0 outside it."""
    width = anatomy.nipple_distance * rng.uniform(0.3, 0.4)
    relative_rows = np.arange(shape[0], dtype=np.float32) / (HEIGHT * rng.uniform(0.45, 0.6))
    edge = width * (1 - relative_rows ** rng.uniform(1.1, 1.6))
    edge_distance = edge[:, None] - np.arange(shape[1], dtype=np.float32)
    return np.asarray(
        0.7 * (edge_distance / 5).clip(0, 1) + 0.3 * (edge_distance / 50).clip(0, 1), np.float32
    )
