"""BAD's U-Net, small enough to run in milliseconds on one CPU core."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from preprocessing.bad.inputs import CHANNEL_COUNT

WIDTHS = (16, 32, 48, 64, 80)


def _build_conv_block(in_channels: int, out_channels: int, *, stride: int = 1) -> nn.Sequential:
    # BatchNorm, unlike GroupNorm, folds into the convolution on export. BAD is not federated.
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(),
    )


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # High-resolution levels take the most time per parameter, so each has only one layer.
        layer_count = 2 if width in WIDTHS[2:4] else 1
        self.layers = nn.Sequential(*(_build_conv_block(width, width) for _ in range(layer_count)))

    def forward(self, x: Tensor) -> Tensor:
        return x + cast(Tensor, self.layers(x))


class BreastUNet(nn.Module):
    """A U-Net that returns three tensors of logits.

    Outputs: per pixel, breast and foreign object (label or border); per image, inverted polarity
    (air is bright); and a 3 x 3 grid for the position of the axilla in an MLO view. The attribute
    names are stored in the ONNX file as parameter names.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(
                _build_conv_block(in_channels, out_channels, stride=2), _ResidualBlock(out_channels)
            )
            for in_channels, out_channels in pairwise((CHANNEL_COUNT, *WIDTHS))
        )
        decoder_widths = list(pairwise(reversed(WIDTHS)))
        self.narrow = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 1) for in_channels, out_channels in decoder_widths
        )
        self.up = nn.ModuleList(_ResidualBlock(out_channels) for _, out_channels in decoder_widths)
        self.context = nn.Sequential(nn.Linear(4 * WIDTHS[-1], WIDTHS[-1]), nn.ReLU())
        self.whole = nn.Linear(WIDTHS[-1], 1 + 9)
        self.maps = nn.Sequential(nn.Conv2d(WIDTHS[0], 2 * 4, 3, padding=1), nn.PixelShuffle(2))
        with torch.no_grad():  # Labels are rare, so their bias starts at a low prior.
            cast(Tensor, self.maps[0].bias)[4:] = -4

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        context = self.context(torch.flatten(nn.functional.avg_pool2d(x, 4), 1))
        x = skips.pop() + context[:, :, None, None]
        for projection, block in zip(self.narrow, self.up, strict=True):
            x = block(nn.functional.interpolate(projection(x), scale_factor=2.0) + skips.pop())
        global_logits = self.whole(context)
        return self.maps(x), global_logits[:, 0], global_logits[:, 1:].reshape(-1, 3, 3)
