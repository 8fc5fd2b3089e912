"""A seeded dataset of augmented mammograms and their training targets."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from preprocessing.arrays import FloatArray
from preprocessing.bad import inputs
from preprocessing.bad.trainer import artefacts, augmentation
from preprocessing.bad.trainer.artefacts import Scene
from preprocessing.bad.trainer.drawing import create_canvas
from preprocessing.bad.trainer.example import TrainingExample

INVERSION_PROBABILITY = 0.12
NO_BREAST_PROBABILITY = 0.025
_DILATION_KERNEL = np.ones((5, 5), np.uint8)
# Each artefact and its probability, in the order in which they occur on a film.
ARTEFACTS = (
    (artefacts.add_dust_and_redactions, 0.25),
    (artefacts.add_label, 0.7),
    (artefacts.add_label, 0.35),
    (artefacts.add_tape, 0.25),
    (artefacts.add_tape, 0.08),
    (artefacts.add_scanner_lines, 0.18),
    (artefacts.add_borders, 0.35),
    (artefacts.add_padding, 0.15),
)


class TrainingSample(NamedTuple):
    channels: FloatArray
    segmentation_target: FloatArray
    inversion_target: FloatArray
    axilla_target: FloatArray
    task_weights: FloatArray  # For each of the three targets: 1 if it is known, else 0.
    is_clean: FloatArray
    # Upweights label pixels, which would otherwise contribute little to the loss.
    pixel_weights: FloatArray


class AugmentedDataset:
    """A map-style torch dataset that samples each of `groups` equally often."""

    def __init__(
        self, groups: Sequence[Sequence[TrainingExample]], *, sample_count: int, seed: int
    ) -> None:
        self._groups, self._sample_count, self._seed = groups, sample_count, seed

    def __len__(self) -> int:
        return self._sample_count

    def __getitem__(self, index: int) -> TrainingSample:
        rng = np.random.default_rng([self._seed, index])
        group = self._groups[int(rng.integers(len(self._groups)))]
        example = group[int(rng.integers(len(group)))]
        has_breast = rng.random() > NO_BREAST_PROBABILITY
        inverted = has_breast and rng.random() < INVERSION_PROBABILITY
        scene = _build_scene(example if has_breast else None, rng)
        image = _simulate_storage(1 - scene.image if inverted else scene.image, rng)

        axilla_target = np.zeros((3, 3), np.float32)
        if has_breast and example.view == "MLO":
            axilla_target[0, 1] = 1
        orientation = inputs.compute_canonical_orientation(image)
        masks = [
            inputs.downscale_canvas(layer.astype(np.float32))
            for layer in (scene.breast, scene.foreign)
        ]
        dilated_foreign = np.asarray(cv2.dilate(masks[1], _DILATION_KERNEL), np.float32)
        return TrainingSample(
            channels=np.stack(
                [orientation.reorient_image(layer) for layer in inputs.build_channels(image)]
            ),
            segmentation_target=np.stack([orientation.reorient_image(layer) for layer in masks]),
            inversion_target=np.array(inverted, np.float32),
            axilla_target=orientation.reorient_image(axilla_target).copy(),
            task_weights=np.array(
                [not inverted, 1, not inverted and bool(example.view)], np.float32
            ),
            is_clean=np.array(example.is_clean, np.float32),
            pixel_weights=1 + 3 * orientation.reorient_image(dilated_foreign),
        )


def _build_scene(example: TrainingExample | None, rng: Generator) -> Scene:
    if example:
        is_digital = example.is_clean
        image, mask = augmentation.augment_geometry(example, rng)
        image = augmentation.augment_intensity(image, mask, rng, is_digital=is_digital)
        scene = Scene(augmentation.add_dense_structures(image, mask, rng), mask, create_canvas())
    else:
        is_digital = True
        scene = Scene(augmentation.generate_non_mammogram(rng), create_canvas(), create_canvas())
    if rng.random() < (0.5 if is_digital else 0.1):
        artefacts.add_fog(scene, rng)
    if rng.random() < 0.85:
        for add_artefact, probability in ARTEFACTS:
            if rng.random() < probability:
                add_artefact(scene, rng)
                scene.image = np.asarray(scene.image, np.float32)
    return scene


def _simulate_storage(image: FloatArray, rng: Generator) -> FloatArray:
    """Simulate storage of `image`: random blur, 8-bit quantisation and JPEG compression."""
    image = np.asarray(image, np.float32).clip(0, 1)
    if rng.random() < 0.2:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1)), np.float32)
    variant = rng.random()
    if variant > 0.6:
        return image
    quantised_image = np.rint(image * 255).astype(np.uint8)
    if variant < 0.15:
        _, jpeg = cv2.imencode(
            ".jpg", quantised_image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 98))]
        )
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.float32)
    return quantised_image.astype(np.float32)
