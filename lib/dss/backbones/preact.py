"""PreActResNet-18 (He et al., 2016), in the variant that the paper trains."""

from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, channels_in: int, channels: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(channels_in)
        self.conv1 = nn.Conv2d(channels_in, channels, 3, stride, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        # With AVX2, oneDNN's strided 1×1 convolution of under 8 channels-last channels corrupts memory in backward.
        self._skip = stride if channels_in < 8 else 1
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = nn.Conv2d(channels_in, channels, 1, stride // self._skip, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn1(x).relu_()  # the shortcut starts after this, the identity too
        return self.conv2(self.bn2(self.conv1(x)).relu_()).add_(self.shortcut(x[..., :: self._skip, :: self._skip]))


class PreActResNet18(nn.Module):
    """Images -> [B, 8 * width] features."""

    def __init__(self, channels_in: int = 3, width: int = 64) -> None:
        super().__init__()
        self.stem = nn.Conv2d(channels_in, width, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(width)
        self.blocks = nn.Sequential(Block(width, width, 1), Block(width, width, 1))
        for channels in (2 * width, 4 * width, 8 * width):
            self.blocks.extend([Block(channels // 2, channels, 2), Block(channels, channels, 1)])

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.bn(self.stem(x)).relu_()).mean((2, 3))
