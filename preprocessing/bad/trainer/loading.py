"""Load training examples, with K-means masks or with user-supplied masks."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from preprocessing.arrays import WHITE, Mask, UInt16Image
from preprocessing.bad.inputs import CANVAS_SIZE
from preprocessing.bad.trainer import kmeans, mask_validation
from preprocessing.bad.trainer.example import TrainingExample
from preprocessing.filesystem import is_regular_file
from preprocessing.io.reader import open_source
from preprocessing.io.rendering import render_image
from preprocessing.transforms import imaging
from preprocessing.transforms.orientation import infer_orientation

MAX_IMAGE_SIDE = 1024
MASK_SUFFIX = ".mask.png"
_VIEW_IN_NAME = re.compile(r"(?<![A-Z])[LR]?(CC|MLO?)(?![A-Z])")


def load_examples(
    paths: Iterable[Path], mask_directory: Path | None = None
) -> Iterator[TrainingExample | None]:
    """Yield an example per image in `paths`, or None for an unreadable image or invalid mask.

    Masks are read from `mask_directory`, or computed with K-means if `mask_directory` is None.
    """
    for path in paths:
        if not path.name.endswith(MASK_SUFFIX):
            yield _load_example(path, mask_directory)


def _load_example(path: Path, mask_directory: Path | None) -> TrainingExample | None:
    try:
        image, view = _read_image(path)
        mask = (
            _read_supplied_mask(path, mask_directory, image.shape)
            if mask_directory
            else _compute_kmeans_mask(image)
        )
    except Exception:  # An error in one file must not prevent training on the others.
        return None
    if mask is None or not mask.any():
        return None
    orientation = infer_orientation(mask)
    air_pixels = image[~imaging.dilate_mask(mask, 8)]
    if not view and (view_match := _VIEW_IN_NAME.search(path.stem)):
        view = "CC" if view_match[1] == "CC" else "MLO"
    return TrainingExample(
        image=imaging.resize_image(
            orientation.reorient_image(image).copy(), (CANVAS_SIZE, CANVAS_SIZE)
        ),
        mask=imaging.resize_image(
            orientation.reorient_image(mask) * np.uint8(255), (CANVAS_SIZE, CANVAS_SIZE)
        ),
        view=view if view in ("CC", "MLO") else "",
        is_clean=air_pixels.size > 0
        and bool(np.ptp(np.quantile(air_pixels, [0.01, 0.999])) < 0.02 * WHITE),
    )


def _read_image(path: Path) -> tuple[UInt16Image, str]:
    source = open_source(path)
    if source.decode_pixels is None:
        raise ValueError("The file is a report or a multi-frame image; expected a single frame.")
    inverted = any(source.inversion_tags[:1])
    return render_image(
        source.decode_pixels(), inverted=inverted, max_side=MAX_IMAGE_SIDE
    ), source.header.view


def _compute_kmeans_mask(image: UInt16Image) -> Mask | None:
    segmentation = kmeans.segment_breast(image)
    return segmentation.mask if mask_validation.is_valid_mask(segmentation) else None


def _read_supplied_mask(path: Path, mask_directory: Path, shape: tuple[int, ...]) -> Mask | None:
    for name in (path.stem + MASK_SUFFIX, path.name, f"{path.stem}.png"):
        if is_regular_file(mask_directory / name) and mask_directory / name != path:
            mask = _read_image(mask_directory / name)[0]
            return imaging.resize_mask(mask > mask.max() // 2, shape)
    return None
