"""ResNet-18 (He et al. 2016) for greyscale images, with a linear head on its pooled features."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, relu

from training.networks.pretrained import STAGE_WIDTHS

FEATURE_COUNT = 2 * sum(STAGE_WIDTHS[1:])


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = 1 if in_channels == out_channels else 2
        self.first = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1)
        self.second = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.skip = (
            nn.Identity() if stride == 1 else nn.Conv2d(in_channels, out_channels, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return relu(self.second(relu(self.first(x), inplace=True)) + self.skip(x), inplace=True)


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, STAGE_WIDTHS[0], 7, stride=2, padding=3)
        self.stages = nn.ModuleList(
            nn.Sequential(
                _ResidualBlock(in_channels, out_channels),
                _ResidualBlock(out_channels, out_channels),
            )
            for in_channels, out_channels in pairwise((STAGE_WIDTHS[0], *STAGE_WIDTHS))
        )

    def forward(self, images: Tensor, breast_mask: Tensor) -> Tensor:
        """Return each channel's mean and deviation within `breast_mask`, for the last 3 stages.

        A lesion raises the standard deviation, which is much less noisy than the maximum. The
        final square root compresses the features' long tails.
        """
        x = max_pool2d(relu(self.stem(images), inplace=True), 3, stride=2, padding=1)
        x, breast_mask = self.stages[0](x), avg_pool2d(breast_mask, 4)
        features: list[Tensor] = []
        for stage in self.stages[1:]:
            x, breast_mask = stage(x), avg_pool2d(breast_mask, 2)
            binary_mask = (breast_mask > 0.5).float()
            mean = _compute_masked_mean(x, binary_mask)
            variance = _compute_masked_mean((x - mean).square(), binary_mask)
            features += [mean, variance.clamp(min=1e-8).sqrt()]
        return (torch.cat(features, 1).flatten(1) + 1e-4).sqrt()


def _compute_masked_mean(feature_maps: Tensor, mask: Tensor) -> Tensor:
    area = mask.sum((2, 3), keepdim=True).clamp(min=1.0)
    return (feature_maps * mask).sum((2, 3), keepdim=True) / area


class Head(nn.Module):
    """A linear layer on standardised features.

    The buffers `centre` and `spread`, so named in stored models, are the feature mean and standard
    deviation over all hospitals. They are not trained.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, feature_count: int, output_count: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(feature_count))
        self.register_buffer("spread", torch.ones(feature_count))
        self.linear = nn.Linear(feature_count, output_count)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.linear((features - self.centre) / self.spread)
        return logits


class HeadNetwork(nn.Module):
    """The head of a `ResNet`, under the same tensor names. Its input is precomputed features."""

    def __init__(self, output_count: int, scale_count: int) -> None:
        super().__init__()
        self.head = Head(FEATURE_COUNT * scale_count, output_count)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features)
        return logits


class ResNet(nn.Module):
    """The backbone, applied at `scale_count` resolutions that halve each time, and a head."""

    def __init__(self, output_count: int, scale_count: int) -> None:
        super().__init__()
        self.scale_count = scale_count
        self.backbone = Backbone()
        self.head = Head(FEATURE_COUNT * scale_count, output_count)

    def extract_features(self, images: Tensor, breast_mask: Tensor) -> Tensor:
        features = [self.backbone(images, breast_mask)]
        for _ in range(self.scale_count - 1):
            images, breast_mask = avg_pool2d(images, 2), avg_pool2d(breast_mask, 2)
            features.append(self.backbone(images, breast_mask))
        return torch.cat(features, 1)

    def forward(self, images: Tensor, breast_mask: Tensor) -> Tensor:
        logits: Tensor = self.head(self.extract_features(images, breast_mask))
        return logits
