"""Preprocess one image file."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from preprocessing import bad, quality
from preprocessing.arrays import WHITE, UInt16Image
from preprocessing.io.reader import ignore_file_warnings, open_source
from preprocessing.io.rendering import render_image
from preprocessing.io.source import (
    Pixels,
    Source,
    UnreadableError,
    build_damaged_error,
    build_too_large_error,
)
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings
from preprocessing.transforms import cropping, imaging
from preprocessing.transforms.orientation import resolve_orientation
from preprocessing.transforms.polarity import resolve_polarity

MAX_MASK_SIDE = 1024
_DEFAULT_SETTINGS = Settings()


def process(path: Path, settings: Settings = _DEFAULT_SETTINGS) -> PipelineResult:
    """Preprocess the file at `path`. An unreadable file returns a result instead of raising."""
    source = None
    try:
        with ignore_file_warnings():
            source = open_source(path)
            if source.decode_pixels is None:
                return PipelineResult(source.header, source.findings)
            pixels = source.decode_pixels()
    except Exception as error:  # Parsers and codecs raise arbitrary types on malformed input.
        unreadable_error = _to_unreadable_error(error)
        if source is None:
            return PipelineResult.from_failure(unreadable_error.cause, str(unreadable_error))
        return PipelineResult.from_failure(
            unreadable_error.cause, str(unreadable_error), source.header, source.findings
        )
    if settings.harmonise:
        return harmonise_image(source, pixels, settings)
    raw_image = render_image(pixels.remove_transforms(), inverted=False, max_side=4 * settings.size)
    image = imaging.resize_to_square(raw_image, settings.size).round().astype(np.uint16)
    return PipelineResult(
        source.header, source.findings, pixel_hash=pixels.compute_hash(), image=image
    )


def _to_unreadable_error(error: Exception) -> UnreadableError:
    if isinstance(error, UnreadableError):
        return error
    if isinstance(error, MemoryError | Image.DecompressionBombError):
        return build_too_large_error()
    return build_damaged_error("The file is damaged or cut short")


def harmonise_image(source: Source, pixels: Pixels, settings: Settings) -> PipelineResult:
    @cache
    def render_and_detect_breast(inverted: bool) -> tuple[UInt16Image, UInt16Image, bad.Detection]:
        image = render_image(
            pixels, inverted=inverted, max_side=max(MAX_MASK_SIDE, 4 * settings.size)
        )
        thumbnail = imaging.downscale_image(image, MAX_MASK_SIDE)
        return image, thumbnail, bad.detect_breast(thumbnail, settings.bad)

    header = source.header
    inverted, polarity_findings = resolve_polarity(
        source.inversion_tags,
        lambda inverted: render_and_detect_breast(inverted)[2].inversion_logit,
    )
    image, thumbnail, detection = render_and_detect_breast(inverted)
    orientation, orientation_findings = resolve_orientation(
        detection.mask, detection.axilla_logits, source.directions, header.view
    )
    quality_findings = quality.find_quality_issues(thumbnail, detection.mask, orientation)
    model_input = cropping.crop_and_resize(
        image, detection.mask, orientation, header.pixel_shape, settings.size
    )
    sample_stride = 1 + max(pixels.stored_values.shape) // 128
    return PipelineResult(
        header=header,
        findings=(
            *source.findings,
            *polarity_findings,
            *orientation_findings,
            *quality_findings,
            *detection.findings,
        ),
        pixel_hash=pixels.compute_hash(),
        image=model_input,
        raw_sample=pixels.remove_transforms().voi_lut.take(
            pixels.stored_values[::sample_stride, ::sample_stride], mode="wrap"
        ),
        mask=detection.mask,
        inverted=inverted,
        orientation=orientation,
        measures=_compute_measures(thumbnail, detection, model_input),
    )


def _compute_measures(
    image: UInt16Image, detection: bad.Detection, model_input: UInt16Image
) -> dict[str, float]:
    mask = detection.mask
    mean, standard_deviation = cv2.meanStdDev(image, mask=mask.view(np.uint8))
    return {
        "breast_area": float(np.count_nonzero(mask) / mask.size),
        "breast_length": max(mask[imaging.get_bounding_slices(mask)].shape) / max(mask.shape),
        "input_area": float(np.count_nonzero(model_input) / model_input.size),
        "foreign_area": detection.foreign_area,
        "mean_intensity": float(mean.item()) / WHITE,
        # 1 when half of the breast is black and half is white.
        "contrast": 2 * float(standard_deviation.item()) / WHITE,
    }
