"""The two convolutional networks that train from scratch."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, max_pool2d


class SmallNetwork(nn.Module):
    """Four convolutions, pooled over the image by both mean and maximum.

    The mean describes the tissue; the maximum keeps a small lesion that the mean would dilute.
    GroupNorm has no running statistics that could drift apart between hospitals.
    """

    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, kernel_size=5, stride=4, padding=2),
            *_build_activation(16),
            _PooledConvolution(16, 32, kernel_size=3, padding=1),
            nn.Identity(),  # Preserves the layer indices that stored models use.
            *_build_activation(32),
            _PooledConvolution(32, 32, kernel_size=3, padding=1),
            nn.Identity(),
            *_build_activation(32),
            nn.Conv2d(32, 64, kernel_size=3, padding=1),
            *_build_activation(64),
        )
        self.head = nn.Linear(2 * 64, output_count)

    def forward(self, images: Tensor) -> Tensor:
        feature_maps = self.features(images).flatten(start_dim=2)
        logits: Tensor = self.head(
            torch.cat([feature_maps.mean(dim=2), feature_maps.amax(dim=2)], dim=1)
        )
        return logits


class _PooledConvolution(nn.Conv2d):
    """Convolution and max pooling. Adding the bias after pooling is equivalent and 4x cheaper."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        pooled = max_pool2d(conv2d(feature_maps, self.weight, padding=self.padding), 2)
        return pooled + cast(Tensor, self.bias)[:, None, None]


def _build_activation(channels: int) -> list[nn.Module]:
    return [nn.GroupNorm(4, channels), nn.ReLU(inplace=True)]


class PaperNetwork(nn.Module):
    """A standard CNN: convolutions and pooling, then dense layers over a grid of 4 x 4."""

    def __init__(self, output_count: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(
                layer
                for in_channels, out_channels, stride in ((1, 8, 2), (8, 16, 1), (16, 32, 1))
                for layer in (
                    nn.Conv2d(in_channels, out_channels, 3, stride, 1),
                    nn.MaxPool2d(2),
                    nn.ReLU(),
                )
            )
        )
        self.head = nn.Sequential(nn.Linear(32 * 4 * 4, 64), nn.ReLU(), nn.Linear(64, output_count))

    def forward(self, images: Tensor) -> Tensor:
        feature_maps = self.features(images)
        logits: Tensor = self.head(
            avg_pool2d(feature_maps, feature_maps.shape[-1] // 4).flatten(start_dim=1)
        )
        return logits
