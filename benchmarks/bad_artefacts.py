"""Synthetic artefacts for clean digital mammograms, whose ground-truth breast mask is known.

Training must not use this module, or the scores would not measure generalisation to unseen
artefacts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from preprocessing.arrays import Mask

FloatImage = NDArray[np.floating]  # 0 is black or transparent, 1 white or opaque.

_MIN_ARTEFACT_OPACITY = 0.25  # Above this opacity, a pixel belongs to an artefact.
_LABEL_GAP_PIXELS = 12  # The distance in pixels between a separate label and the skin.
_VIEW_LABELS = (
    "RCC",
    "LCC",
    "R MLO",
    "L-MLO",
    "LMLO",
    "R\nML",
    "L\nML",
    "[ RCC ]",
    "L MED-LAT",
    "R",
)
_NAME_LABELS = ("DOE, JANE", "MUSTERMANN E.", "ST MARY'S X-RAY", "BREAST UNIT 2", "ROSSI^MARIA")


@dataclass(frozen=True)
class Scene:
    pixels: FloatImage
    breast: Mask
    artefact: Mask
    inverted: bool = False


@dataclass(frozen=True)
class _Overlay:
    intensity: FloatImage
    opacity: FloatImage


def add_no_artefact(scene: Scene, _: Generator) -> Scene:
    return scene


def add_separate_label(scene: Scene, rng: Generator) -> Scene:
    for _ in range(rng.integers(1, 4)):
        scene = _composite_on_background(
            scene,
            _generate_plate_overlay(rng) if rng.random() < 0.4 else _generate_text_overlay(rng),
            rng,
        )
    return scene


def add_touching_label(scene: Scene, rng: Generator) -> Scene:
    """Add text or a plate across the skin line of `scene`, at most 25% of it on the breast."""
    overlay = _generate_plate_overlay(rng) if rng.random() < 0.5 else _generate_text_overlay(rng)
    coverage = _compute_coverage(scene.breast, overlay.opacity > _MIN_ARTEFACT_OPACITY)
    target_coverage = rng.uniform(0.02, 0.25)
    coverage_error = np.where(coverage > 0.01, np.abs(coverage - target_coverage), np.inf)
    return _composite_overlay(
        scene, overlay, _sample_position(coverage_error <= coverage_error.min() + 0.01, rng)
    )


def add_film_border(scene: Scene, rng: Generator) -> Scene:
    """Add a skewed, blurred border (clear film or scanner lamp) to 1-4 edges of `scene`."""
    height, width = scene.breast.shape
    y, x = np.ogrid[:height, :width]
    edges = [(y, x), (height - 1 - y, x), (x, y), (width - 1 - x, y)]
    opacity = np.zeros_like(scene.pixels)
    for edge in rng.permutation(4)[: rng.integers(1, 5)]:
        depth, position = edges[edge]
        border_width = rng.uniform(6, 45) + rng.uniform(-0.015, 0.015) * (
            position - position.mean()
        )
        border_width += rng.uniform(0, 1.5) * np.sin(position / rng.uniform(15, 120))
        ramp = np.clip((border_width - depth) / rng.uniform(1, 6) + 0.5, 0, 1)
        opacity = np.maximum(opacity, ramp, dtype=np.float32)
    intensity = rng.uniform(0.75, 1) + 0.02 * _generate_smooth_noise(scene, rng, cell_count=12)
    bordered = _composite_overlay(scene, _Overlay(intensity, opacity), (0, 0))
    # Clear film hides the tissue, but tissue under the border's blurred edge counts as breast.
    return replace(bordered, breast=scene.breast & (opacity < 0.5))


def add_noisy_background(scene: Scene, rng: Generator) -> Scene:
    """Add uneven fog and grain to the air and tissue of `scene`, as on an under-developed film."""
    fog = rng.uniform(0.08, 0.35) * (
        1 + 0.12 * _generate_smooth_noise(scene, rng, cell_count=int(rng.integers(2, 7)))
    )
    grain = rng.standard_normal(fog.shape, np.float32)
    grain = np.asarray(cv2.GaussianBlur(grain, (0, 0), rng.uniform(0.3, 1.2)), np.float32)
    grain *= rng.uniform(0.01, 0.05) / grain.std()
    return replace(scene, pixels=fog + (1 - fog) * scene.pixels + grain)


def invert_intensities(scene: Scene, rng: Generator) -> Scene:
    labelled = add_separate_label(scene, rng) if rng.random() < 0.5 else scene
    return replace(labelled, pixels=rng.uniform(0.85, 1) * (1 - labelled.pixels), inverted=True)


def add_tape(scene: Scene, rng: Generator) -> Scene:
    """Add translucent strips with torn ends to `scene`, increasing the underlying density."""
    height, width = scene.breast.shape
    for _ in range(rng.integers(1, 3)):
        length, strip_width = rng.uniform(150, 600), rng.uniform(25, 80)
        y_offsets = np.linspace(0, strip_width, 7)
        outline = np.concatenate(
            [
                np.column_stack([rng.normal(-length / 2, 3, 7), y_offsets]),
                np.column_stack([rng.normal(length / 2, 3, 7), y_offsets[::-1]]),
            ]
        )
        angle = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.25)
        rotation_matrix = np.array(
            [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        )
        top, left = _sample_position(~scene.breast, rng)
        strip = Image.new("L", (width, height))
        corners = (outline @ rotation_matrix + (left, top)).ravel().tolist()
        ImageDraw.Draw(strip).polygon(corners, fill=200, outline=255, width=2)
        scene = _brighten_region(scene, _to_float_image(strip), rng.uniform(0.15, 0.7))
    return scene


def add_scanner_lines(scene: Scene, rng: Generator) -> Scene:
    """Add row or column streaks to `scene`, as caused by sensor dust or a slipping roller."""
    for _ in range(rng.integers(1, 6)):
        streak = np.zeros_like(scene.pixels)
        lines = streak if rng.random() < 0.4 else streak.T
        start_index, thickness = rng.integers(len(lines)), rng.choice([1, 1, 2, 3, 5, 12])
        flicker = np.sin(np.arange(lines.shape[1]) / rng.uniform(10, 200))
        lines[start_index : start_index + thickness] = 0.85 + 0.15 * flicker
        scene = _brighten_region(scene, streak, rng.uniform(0.15, 0.9))
    return scene


ARTEFACTS: dict[str, Callable[[Scene, Generator], Scene]] = {
    "Digital, clean": add_no_artefact,
    "Separate label": add_separate_label,
    "Label touching the breast": add_touching_label,
    "Bright film border": add_film_border,
    "Grey, noisy background": add_noisy_background,
    "Inverted, with no tag": invert_intensities,
    "Tape": add_tape,
    "Scanner lines": add_scanner_lines,
}


def _generate_text_overlay(rng: Generator) -> _Overlay:
    """Return an overlay of lead letters on a film, or of a workstation's burned-in annotation."""
    letters = _render_random_text(rng)
    opacity = _to_float_image(_rotate_image(letters, _sample_angle(rng)))
    return _Overlay(np.full_like(opacity, rng.uniform(0.5, 1)), opacity)


def _generate_plate_overlay(rng: Generator) -> _Overlay:
    """Return an overlay of a bright marker or name plate with dark text."""
    letters = _render_random_text(rng)
    margin = int(rng.integers(8, 28))
    size = (letters.width + 2 * margin, letters.height + 2 * margin)
    face = Image.new("L", size, int(rng.integers(150, 256)))
    face.paste(int(rng.integers(0, 110)), (margin, margin), letters)
    outline = Image.new("L", size)
    ImageDraw.Draw(outline).rounded_rectangle((0, 0, *size), int(rng.integers(0, 20)), fill=255)
    angle = _sample_angle(rng)
    return _Overlay(
        _to_float_image(_rotate_image(face, angle)), _to_float_image(_rotate_image(outline, angle))
    )


def _render_random_text(rng: Generator) -> Image.Image:
    if rng.random() < 0.65:
        text, size = str(rng.choice(_VIEW_LABELS)), int(rng.integers(22, 64))
    else:
        exposure = f"{rng.integers(25, 33)} kV {rng.integers(40, 180)} mAs"
        text = f"{rng.choice(_NAME_LABELS)}\nID {rng.integers(10**7):07}\n{exposure}"
        size = int(rng.integers(12, 24))
    font, stroke_width = ImageFont.load_default(size), int(rng.integers(0, size // 20 + 1))
    canvas = Image.new("L", (480, 200))
    ImageDraw.Draw(canvas).text((8, 8), text, 255, font, stroke_width=stroke_width)
    letters = canvas.crop(canvas.getbbox())
    # Films are often scanned from the back.
    return letters.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.3 else letters


def _sample_angle(rng: Generator) -> float:
    return float(rng.choice([0, 0, 90, 270, rng.uniform(-10, 10), rng.uniform(-60, 60)]))


def _rotate_image(image: Image.Image, angle: float) -> Image.Image:
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=True)


def _to_float_image(image: Image.Image) -> FloatImage:
    return np.asarray(image, np.float32) / np.float32(255)


def _generate_smooth_noise(scene: Scene, rng: Generator, cell_count: int) -> FloatImage:
    coarse = rng.standard_normal((cell_count, cell_count), np.float32)
    smooth = cv2.resize(coarse, scene.breast.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth, np.float32)


def _compute_coverage(area: Mask, template: Mask) -> FloatImage:
    """Return the fraction of `template` inside `area`, for each top-left position."""
    overlap = cv2.matchTemplate(area.view(np.uint8), template.view(np.uint8), cv2.TM_CCORR)
    return np.asarray(overlap / template.sum(), np.float32)


def _sample_position(candidates: Mask, rng: Generator) -> tuple[int, int]:
    return divmod(int(rng.choice(np.flatnonzero(candidates))), int(candidates.shape[1]))


def _composite_on_background(scene: Scene, overlay: _Overlay, rng: Generator) -> Scene:
    """Composite `overlay` on the background of `scene`; a no-op if `overlay` does not fit."""
    height, width = overlay.opacity.shape
    kernel = np.ones((height + 2 * _LABEL_GAP_PIXELS, width + 2 * _LABEL_GAP_PIXELS), np.uint8)
    occupied = (scene.breast | scene.artefact).view(np.uint8)
    available = (
        cv2.dilate(occupied, kernel, anchor=(_LABEL_GAP_PIXELS, _LABEL_GAP_PIXELS))[
            :-height, :-width
        ]
        == 0
    )
    return (
        _composite_overlay(scene, overlay, _sample_position(available, rng))
        if available.any()
        else scene
    )


def _composite_overlay(scene: Scene, overlay: _Overlay, corner: tuple[int, int]) -> Scene:
    (top, left), (height, width) = corner, overlay.opacity.shape
    region = np.s_[top : top + height, left : left + width]
    pixels, artefact = scene.pixels.copy(), scene.artefact.copy()
    pixels[region] += overlay.opacity * (overlay.intensity - pixels[region])
    artefact[region] |= overlay.opacity > _MIN_ARTEFACT_OPACITY
    return Scene(pixels, scene.breast, artefact)


def _brighten_region(scene: Scene, opacity: FloatImage, strength: float) -> Scene:
    pixels = scene.pixels + np.float32(strength) * opacity * (1 - scene.pixels)
    return Scene(pixels, scene.breast, scene.artefact | (opacity > _MIN_ARTEFACT_OPACITY))
