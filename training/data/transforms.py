"""Transforms of network inputs. `images` has shape `[n, 1, size, size]` and range 0 to 1."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from training.config import Normalisation
from training.data.datasets import MAX_PIXEL_VALUE


def to_tensor(pixels: NDArray[np.uint16]) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).unsqueeze(1).div_(MAX_PIXEL_VALUE)


def normalise_images(images: Tensor, normalisation: Normalisation) -> Tensor:
    images = standardise_images(images) if normalisation.per_image else images
    return (images - normalisation.offset).div_(normalisation.scale)


def standardise_images(images: Tensor, stride: int = 4) -> Tensor:
    """Scale each of `images` to a breast-pixel median of 0.5 and interquartile range of 0.2.

    Both statistics are robust to a lesion or a clip. Background pixels stay 0. The quartiles are
    estimated from every `stride`th pixel in each direction.
    """
    sorted_pixels = images[:, :, ::stride, ::stride].flatten(1).sort(dim=1, descending=True).values
    breast_pixel_counts = (sorted_pixels > 0).sum(dim=1, keepdim=True)
    quartile_indices = breast_pixel_counts * torch.arange(1, 4, device=images.device) // 4
    quartiles = sorted_pixels.gather(1, quartile_indices)[:, :, None, None, None]
    upper_quartile, median, lower_quartile = quartiles.unbind(1)
    gain = 0.2 / (upper_quartile - lower_quartile).clamp(min=0.01)
    standardised = (images - median) * gain + 0.5
    return standardised.clamp(1 / MAX_PIXEL_VALUE, 1.0) * (images > 0)


def augment_images(images: Tensor, generator: torch.Generator) -> Tensor:
    """Randomly flip vertically, zoom, shear, shift and scale `images`, chest wall on the left."""
    parameters = torch.rand(5, len(images), generator=generator) * 2 - 1
    flip, zoom, shear, shift, gain = parameters.to(images.device).unbind()
    scale = 1 + 0.1 * zoom
    x_row = torch.stack([scale, torch.zeros_like(scale), scale - 1], dim=1)
    y_row = torch.stack([0.1 * shear, scale * flip.sign(), 0.05 * shift], dim=1)
    grid = affine_grid(torch.stack([x_row, y_row], dim=1), list(images.shape), align_corners=False)
    transformed = grid_sample(images, grid, align_corners=False)
    return (transformed * (1 + 0.1 * gain[:, None, None, None])).clamp(max=1)
