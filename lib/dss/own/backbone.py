"""The backbone that turns pictures into features, and running it."""

import statistics
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from dss.backbones.network import Encoder
from dss.backbones.pretrained import pretrained_encoder
from dss.data.decode import UnreadableImage
from dss.own.pictures import open_picture
from dss.own.samples import Picture
from dss.train.accelerate import compute_dtype

DEFAULT = "timm:vit_small_patch14_dinov2.lvd142m"
PIXELS = "pixels"  # no network and no download: for the demo, and for tiny aligned images
BATCH_SIZE = 32
_PIXELS_SIDE, _SMALL_SIDE, _LARGE_SIDE = 16, 154, 224


def build_encoder(name: str, pretrained: bool, weights: str | None, size: int | None) -> Encoder:
    if name == PIXELS:
        size = size or _PIXELS_SIDE
        return Encoder(nn.Flatten(), 3 * size**2, (0.5,), (0.5,), size)
    return pretrained_encoder(name, pretrained, weights, size)


def default_side(pictures: Sequence[Picture]) -> int:
    """For the default backbone, whose own 518 pixels are too slow. Small images are not worth 224 either."""
    sides = []
    for picture in pictures[:: len(pictures) // 32 + 1]:
        try:
            sides.append(max(open_picture(picture, _LARGE_SIDE).size))
        except UnreadableImage:
            continue  # reported with the rest, when all are decoded
    return _LARGE_SIDE if sides and statistics.median(sides) >= _LARGE_SIDE else _SMALL_SIDE


def as_batch(squares: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(squares)).to(device).permute(0, 3, 1, 2)


def fast_precision(device: torch.device) -> Literal["auto", "bfloat16"]:
    """bfloat16 triples a CPU's speed where it has the instructions, and is far slower where it has not."""
    return "bfloat16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "auto"


def autocast(device: torch.device) -> torch.autocast:
    dtype = compute_dtype(device, fast_precision(device))
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
