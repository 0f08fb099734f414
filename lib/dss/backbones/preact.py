"""PreActResNet-18 (He et al., 2016), in the variant that the paper trains."""

from typing import Any

import torch
from torch import Tensor, nn


class Layers:
    """How the network's layers are computed: here, by PyTorch as they are."""

    def convolve(self, conv: nn.Module, x: Tensor) -> Tensor:
        return conv(x)

    def norm_relu(self, norm: nn.BatchNorm2d, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """May overwrite `x`."""
        return norm(x if shortcut is None else x.add_(shortcut)).relu_()


class Block(nn.Module):
    def __init__(self, channels_in: int, channels: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(channels_in)
        self.conv1 = nn.Conv2d(channels_in, channels, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        # With AVX2, oneDNN's strided 1×1 convolution of under 8 channels-last channels corrupts memory in backward.
        self._skip = stride if channels_in < 8 else 1
        self.shortcut = nn.Conv2d(channels_in, channels, 1, stride // self._skip, bias=False) if stride > 1 else None

    def forward(self, x: Tensor, shortcut: Tensor | None, layers: Layers) -> tuple[Tensor, Tensor]:
        """Takes and gives a sum as its two terms, so that one kernel can add and normalise them."""
        x = layers.norm_relu(self.bn1, x, shortcut)  # the shortcut starts after this, the identity too
        branch = layers.convolve(self.conv2, layers.norm_relu(self.bn2, layers.convolve(self.conv1, x)))
        if self._skip > 1:
            x = x[..., :: self._skip, :: self._skip]
        return branch, x if self.shortcut is None else layers.convolve(self.shortcut, x)


class PreActResNet18(nn.Module):
    """Images -> [B, 8 * width] features."""

    def __init__(self, channels_in: int = 3, width: int = 64) -> None:
        super().__init__()
        self.layers = Layers()
        self.stem = nn.Conv2d(channels_in, width, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(width)
        self.blocks = nn.ModuleList([Block(width, width, 1), Block(width, width, 1)])
        for channels in (2 * width, 4 * width, 8 * width):
            self.blocks.extend([Block(channels // 2, channels, 2), Block(channels, channels, 1)])

    def forward(self, x: Tensor) -> Tensor:
        terms: Any = self.layers.norm_relu(self.bn, self.layers.convolve(self.stem, x)), None
        for block in self.blocks:
            terms = block(*terms, self.layers)
        return torch.add(*terms).mean((2, 3))
