"""A ResNet-18 in torchvision's layout, so that no test needs a download."""

from itertools import pairwise

import safetensors.torch
import torch
from torch import nn


def write_torchvision_resnet(directory):
    """Write random weights under torchvision's names to `directory`, and return their network."""
    torch.manual_seed(0)
    network = _TorchvisionResNet().eval()
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.running_var):
            nn.init.uniform_(tensor, 0.7, 1.3)
        for tensor in (norm.bias, norm.running_mean):
            nn.init.normal_(tensor, 0, 0.1)
    directory.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(network.state_dict(), directory / "model.safetensors")
    return network


class _BasicBlock(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        stride = out_channels // in_channels
        self.conv1, self.bn1 = (
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        shortcut = [
            nn.Conv2d(in_channels, out_channels, 1, 2, bias=False),
            nn.BatchNorm2d(out_channels),
        ]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class _TorchvisionResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, (in_channels, out_channels) in enumerate(pairwise([64, 64, 128, 256, 512]), 1):
            layer = nn.Sequential(
                _BasicBlock(in_channels, out_channels), _BasicBlock(out_channels, out_channels)
            )
            self.add_module(f"layer{number}", layer)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))
