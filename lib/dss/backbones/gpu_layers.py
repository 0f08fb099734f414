"""PreActResNet's layers for a step that a GPU captures. It needs Triton."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dss.backbones import fused_norm
from dss.backbones.preact import Layers

_CHANNEL_STEP = 8  # tensor cores want a multiple of it


class GpuLayers(Layers):
    def convolve(self, conv: Any, x: Tensor) -> Tensor:
        weight = conv.weight
        if missing := -x.shape[1] % _CHANNEL_STEP:
            x, weight = (F.pad(each.permute(0, 2, 3, 1), (0, missing)).permute(0, 3, 1, 2) for each in (x, weight))
        side = _side_stream(x.device) if x.requires_grad and weight.requires_grad else None
        if side is None:
            return F.conv2d(x, weight, None, conv.stride, conv.padding)
        # No layer waits for a weight's gradient, so it can fill the gaps between the others' kernels. Autograd runs
        # an operation's backward pass on the stream of its forward pass, and orders the streams.
        out = F.conv2d(x, weight.detach(), None, conv.stride, conv.padding)
        side.wait_stream(torch.cuda.current_stream(x.device))
        with torch.cuda.stream(side):
            stand_in = _WeightGradient.apply(weight, x.detach(), conv, out.shape)
        return _SharedGradient.apply(out, stand_in)

    def norm_relu(self, norm: nn.BatchNorm2d, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if torch.is_grad_enabled() and not norm.training:
            return super().norm_relu(norm, x.clone(), shortcut)
        return fused_norm.norm_relu(norm, x, shortcut)


def _side_stream(device: torch.device) -> Any:
    """Only within a capture, where it is a branch of the graph, and so holds up no other run."""
    return _stream_of(device) if torch.cuda.is_current_stream_capturing() else None


@cache
def _stream_of(device: torch.device) -> Any:
    return torch.cuda.Stream(device)


class _WeightGradient(torch.autograd.Function):
    """Stands in for a convolution's output, to turn its gradient into the weight's."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, conv: nn.Conv2d, shape: torch.Size) -> Tensor:
        ctx.weight, ctx.x, ctx.conv = weight, x, conv
        return x.new_empty(()).expand(shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        ctx.gradient = gradient  # held, like x, until the streams have joined: else the other might overwrite it
        geometry = ctx.conv.stride, ctx.conv.padding, ctx.conv.dilation, False, [0, 0], 1
        _, of_weight, _ = torch.ops.aten.convolution_backward(
            gradient, ctx.x, torch.empty_like(ctx.weight, dtype=gradient.dtype), None, *geometry, [False, True, False]
        )
        return of_weight.to(ctx.weight.dtype), None, None, None


class _SharedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor, stand_in: Tensor) -> Tensor:
        return out.view_as(out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, gradient
