"""The GPU's layers against PyTorch's own in float64. test_gpu_layers.py runs this file in a process of its own."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from dss.backbones import fused_norm, gpu_layers
from dss.backbones.preact import Layers, PreActResNet18

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def exact_and_branching(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if DEVICE == "cuda":
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    else:
        monkeypatch.setattr(gpu_layers, "_side_stream", lambda device: SimpleNamespace(wait_stream=id))
        monkeypatch.setattr(torch.cuda, "current_stream", id)
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)


def outcome(module, call, inputs, layers, dtype):
    """Outputs and gradients in both modes, the output without gradients, and the running statistics."""
    module, found = copy.deepcopy(module).to(DEVICE, dtype), []
    inputs = [each.to(DEVICE, dtype).requires_grad_() for each in inputs]
    for mode in module.train, module.eval:
        out = call(mode(), layers, *(each.clone() for each in inputs))
        loss = (out * torch.arange(out.numel(), device=DEVICE).view(out.shape).sin()).sum()
        found += [out, *torch.autograd.grad(loss, [*inputs, *module.parameters()])]
    with torch.no_grad():
        found.append(call(module, layers, *(each.clone() for each in inputs)))
    return [each.double() for each in (*found, *module.buffers())]


def assert_agrees(module, call, *inputs):
    for parameter in module.parameters():
        parameter.data += 0.5 * torch.randn_like(parameter) * (parameter.ndim == 1)
    ours = outcome(module, call, inputs, gpu_layers.GpuLayers(), torch.float32)
    for mine, reference in zip(ours, outcome(module, call, inputs, Layers(), torch.float64), strict=True):
        assert (mine - reference).norm() <= 1e-4 * reference.norm()


def norm_relu(norm, layers, *terms):
    return layers.norm_relu(norm, *terms)


@pytest.mark.parametrize("terms", [1, 2])
@pytest.mark.parametrize("shape", [(3, 1, 1, 1), (3, 5, 7, 3), (4, 64, 4, 4), (5, 130, 9, 9)])
def test_normalisation_of_any_shape(shape, terms, monkeypatch):
    monkeypatch.setattr(fused_norm, "_PROGRAMS", 8)  # so that a program takes several tiles
    assert_agrees(nn.BatchNorm2d(shape[1]), norm_relu, *(1 + 2 * torch.randn(terms, *shape)))


def test_the_whole_network():
    def call(network, layers, images):
        network.layers = layers
        return network(images)

    assert_agrees(PreActResNet18(3, 4), call, torch.randn(6, 3, 10, 10))


def test_a_diverged_run_stays_visible():
    x = torch.randn(2, 4, 3, 3, device=DEVICE)
    x[0, 1, 0, 0] = torch.nan
    out = fused_norm.norm_relu(nn.BatchNorm2d(4).to(DEVICE), x)
    assert out.isnan().all((0, 2, 3)).tolist() == [False, True, False, False]
