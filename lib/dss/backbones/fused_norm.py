"""relu(BatchNorm(x + shortcut)) as Triton kernels, on channels-last tensors seen as [rows, channels].

Sums are float32 and taken in a fixed order, so a step gives the same bits every time.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_PROGRAMS = 512  # about four for each multiprocessor of a large card
_ROWS, _CHANNELS = 32, 64  # a tile: each of its rows is one cache line of half precision
_FINISHED_AT_ONCE = 4  # channels


@triton.jit
def _tile(
    start: tl.tensor, rows: tl.tensor, channels: tl.tensor, ROWS: tl.constexpr, CHANNELS: tl.constexpr
) -> tl.tensor:
    row = tl.cast(start, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    return row * channels + channel, (row < rows) & (channel < channels)


@triton.jit
def _own(values: tl.tensor, channels: tl.tensor, CHANNELS: tl.constexpr) -> tl.tensor:
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    return tl.load(values + channel, channel < channels, 0.0)[None, :]


@triton.jit
def _sums(
    x: tl.tensor, other: tl.tensor, added: tl.tensor, weight: tl.tensor, bias: tl.tensor, moments: tl.tensor,
    partial: tl.tensor, rows: tl.tensor, channels: tl.tensor, BACKWARD: tl.constexpr, ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    """Forward: of x + other, which goes to `added`, and its square. Backward: of the gradient `other`, and times x̂."""
    first, second = tl.zeros([ROWS, CHANNELS], tl.float32), tl.zeros([ROWS, CHANNELS], tl.float32)
    if BACKWARD:
        mean, inverse = _own(moments, channels, CHANNELS), _own(moments + channels, channels, CHANNELS)
        scale, shift = _own(weight, channels, CHANNELS), _own(bias, channels, CHANNELS)
    for start in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        at, inside = _tile(start, rows, channels, ROWS, CHANNELS)
        value = tl.load(x + at, inside, 0.0).to(tl.float32)
        if BACKWARD:
            factor = (value - mean) * inverse
            value = tl.where(factor * scale + shift > 0, tl.load(other + at, inside, 0.0).to(tl.float32), 0.0)
        else:
            if other is not None:
                rounded = (value + tl.load(other + at, inside, 0.0).to(tl.float32)).to(added.dtype.element_ty)
                tl.store(added + at, rounded, inside)
                value = rounded.to(tl.float32)
            factor = value
        first += value
        second += value * factor
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    own = partial + 2 * channels * tl.program_id(0) + channel
    tl.store(own, tl.sum(first, 0), channel < channels)
    tl.store(own + channels, tl.sum(second, 0), channel < channels)


@triton.jit(do_not_specialize=["parts"])
def _finish(
    partial: tl.tensor, out: tl.tensor, running_mean: tl.tensor, running_var: tl.tensor, batches: tl.tensor,
    parts: tl.tensor, rows: tl.tensor, channels: tl.tensor, momentum: tl.tensor, eps: tl.tensor, PARTS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    """Adds the programs' sums. With running statistics, it moves them and gives the mean and 1 / deviation."""
    part, channel = tl.arange(0, PARTS)[:, None], tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    inside = channel < channels
    at, exists = partial + 2 * channels * part + channel[None, :], (part < parts) & inside[None, :]
    first, second = tl.sum(tl.load(at, exists, 0.0), 0), tl.sum(tl.load(at + channels, exists, 0.0), 0)
    if running_mean is not None:
        first = first / rows
        variance = tl.maximum(second / rows - first * first, 0.0, tl.PropagateNan.ALL)
        second = tl.rsqrt(variance + eps)
        mean, spread = tl.load(running_mean + channel, inside), tl.load(running_var + channel, inside)
        tl.store(running_mean + channel, mean + momentum * (first - mean), inside)
        tl.store(running_var + channel, spread + momentum * (variance * rows / (rows - 1) - spread), inside)
        if tl.program_id(0) == 0:
            tl.store(batches, tl.load(batches) + 1)
    tl.store(out + channel, first, inside)
    tl.store(out + channels + channel, second, inside)


@triton.jit
def _apply(
    x: tl.tensor, other: tl.tensor, out: tl.tensor, weight: tl.tensor, bias: tl.tensor, mean: tl.tensor,
    spread: tl.tensor, sums: tl.tensor, rows: tl.tensor, channels: tl.tensor, eps: tl.tensor, ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    """The output for x + other; or with `sums`, x's gradient for the gradient `other`. With `eps`, `spread` is σ²."""
    at, inside = _tile(tl.program_id(0), rows, channels, ROWS, CHANNELS)
    value, inverse = tl.load(x + at, inside).to(tl.float32), _own(spread, channels, CHANNELS)
    if eps is not None:
        inverse = tl.rsqrt(inverse + eps)
    if other is not None and sums is None:
        value += tl.load(other + at, inside).to(tl.float32)
    normal, scale = (value - _own(mean, channels, CHANNELS)) * inverse, _own(weight, channels, CHANNELS)
    result = normal * scale + _own(bias, channels, CHANNELS)
    if sums is None:
        result = tl.maximum(result, 0.0, tl.PropagateNan.ALL)
    else:
        gradient = tl.where(result > 0, tl.load(other + at, inside).to(tl.float32), 0.0)
        first, second = _own(sums, channels, CHANNELS) / rows, _own(sums + channels, channels, CHANNELS) / rows
        result = scale * inverse * (gradient - first - normal * second)
    tl.store(out + at, result, inside)


def norm_relu(norm: nn.BatchNorm2d, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
    """Evaluation mode gives no gradients."""
    x, shortcut = _channels_last(x), None if shortcut is None else _channels_last(shortcut)
    if norm.training:
        return _Training.apply(x, shortcut, norm.weight, norm.bias, norm)
    return _applied(x, shortcut, norm.weight, norm.bias, norm.running_mean, norm.running_var, eps=norm.eps)


class _Training(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, shortcut: Tensor | None, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        added = x if shortcut is None else torch.empty_like(x)
        moments = _summed(x, shortcut, added, weight, bias, norm=norm)
        ctx.save_for_backward(added, weight, bias, moments)
        return _applied(added, None, weight, bias, *moments)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias, moments), gradient = ctx.saved_tensors, _channels_last(gradient)
        sums = _summed(x, gradient, None, weight, bias, moments)
        of_x = _applied(x, gradient, weight, bias, *moments, sums=sums)
        return of_x, of_x if ctx.needs_input_grad[1] else None, sums[1], sums[0], None


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _tiles(x: Tensor) -> tuple[int, int, int, int]:
    rows, channels = x.numel() // x.shape[1], x.shape[1]
    return rows, channels, -(-rows // _ROWS), -(-channels // _CHANNELS)


def _summed(
    x: Tensor, other: Tensor | None, added: Tensor | None, weight: Tensor, bias: Tensor, moments: Any = None,
    norm: Any = None,
) -> Tensor:  # fmt: skip
    rows, channels, down, across = _tiles(x)
    parts = min(down, max(1, _PROGRAMS // across))
    partial, out = weight.new_empty(parts, 2, channels), weight.new_empty(2, channels)
    _sums[parts, across](
        x, other, added, weight, bias, moments, partial, rows, channels, norm is None, _ROWS, _CHANNELS
    )
    running = (norm.running_mean, norm.running_var, norm.num_batches_tracked) if norm else (None,) * 3
    rates = (norm.momentum, norm.eps) if norm else (None,) * 2
    _finish[(-(-channels // _FINISHED_AT_ONCE),)](
        partial, out, *running, parts, rows, channels, *rates, _PROGRAMS, _FINISHED_AT_ONCE
    )
    return out


def _applied(x: Tensor, other: Tensor | None, *per_channel: Any, sums: Any = None, eps: float | None = None) -> Tensor:
    (rows, channels, down, across), out = _tiles(x), torch.empty_like(x)
    _apply[down, across](x, other, out, *per_channel, sums, rows, channels, eps, _ROWS, _CHANNELS)
    return out
