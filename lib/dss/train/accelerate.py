"""What a GPU adds to the step: half precision, fused kernels, a CUDA graph and a stream of its own."""

import gc
import importlib.util
import os
import shutil
import sysconfig
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from dss.backbones.preact import PreActResNet18
from dss_io.devices import autocast, compute_dtype

Step = Callable[[dict[str, Tensor]], None]
Work = Iterator[bool]
"""Work that yields after each step that it has queued: True if what comes next would wait for the device."""
_STEPS_AHEAD = 48  # queued on a stream, so that it stays busy while the host ends another run's epoch
_STREAM_OWNERS: "WeakValueDictionary[int, Accelerator]" = WeakValueDictionary()


def can_compile(device: torch.device) -> bool:
    """Fused kernels, ours or Inductor's, need Triton, a C compiler with Python's headers, and a card from Volta on."""
    return (
        device.type == "cuda"
        and os.environ.get("TORCHDYNAMO_DISABLE") != "1"
        and torch.cuda.get_device_capability(device) >= (7, 0)
        and importlib.util.find_spec("triton") is not None
        and Path(sysconfig.get_path("include"), "Python.h").exists()
        and any(shutil.which(compiler) for compiler in (os.environ.get("CC", "gcc"), "clang"))
    )


class Accelerator:
    """Runs one network's work as fast as its device allows. Only a `static` step is compiled and captured."""

    def __init__(self, device: torch.device, precision: str, body: nn.Module, static: bool = True) -> None:
        self.device, self.dtype = device, compute_dtype(device, precision)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.captures, self.compiles = static and device.type == "cuda", static and can_compile(device)
        self._captured: CapturedStep | None = None
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        if self.compiles and isinstance(body, PreActResNet18):
            from dss.backbones.gpu_layers import GpuLayers

            body.layers, self.compiles = GpuLayers(), False
        elif self.compiles:
            body.compile(dynamic=False)

    def autocast(self) -> AbstractContextManager[Any]:
        return autocast(self.device, self.dtype)

    def update(self, optimizer: torch.optim.Optimizer) -> None:
        """One step of a fused optimiser with one group of parameters, whose state exists."""
        if self.scaler.is_enabled() or self.device.type != "cpu" or not isinstance(optimizer, torch.optim.SGD):
            self.scaler.step(optimizer)
            self.scaler.update()
            return
        # `optimizer.step` without its hooks and checks, which take longer than a small network's update.
        (group,) = optimizer.param_groups
        learning = [parameter for parameter in group["params"] if parameter.grad is not None]
        buffers = [optimizer.state[parameter]["momentum_buffer"] for parameter in learning]
        settings = {
            name: group[name] for name in ("lr", "momentum", "weight_decay", "dampening", "nesterov", "maximize")
        }
        with torch.no_grad():
            sgd(learning, [parameter.grad for parameter in learning], buffers, fused=True, **settings)

    def compiled_if(self, full_batch: bool) -> AbstractContextManager[Any]:
        """An epoch's one short batch is not worth a compilation of its own."""
        return torch.compiler.set_stance("force_eager") if self.compiles and not full_batch else nullcontext()

    def run_step(self, step: Step, batch: dict[str, Tensor], full_batch: bool) -> None:
        if self.captures and full_batch:
            if self._captured is None or _shapes(self._captured.inputs) != _shapes(batch):
                self._captured = CapturedStep(batch)
            self._captured(step, batch)
        else:
            with self.compiled_if(full_batch):
                step(batch)

    @cached_property
    def _stream(self) -> Any:
        # torch hands out 32 streams in turn. Two graphs on one would share, and free, each other's workspace.
        for _ in range(32):
            stream = torch.cuda.Stream(self.device, priority=-1)  # above the branch for weights' gradients
            if _STREAM_OWNERS.setdefault(stream.cuda_stream, self) is self:
                return stream
        raise RuntimeError("more than 32 networks are training on one GPU")

    def on_own_stream(self, work: Work) -> Work:
        """`work`, ordered after what the caller has queued so far. It yields in place of waiting, and ends drained."""
        self._stream.wait_stream(torch.cuda.current_stream(self.device))
        queued: deque[torch.cuda.Event] = deque()
        drains: bool | None = False
        while drains is not None:
            with torch.cuda.stream(self._stream):
                drains = next(work, None)
            queued.append(self._stream.record_event())
            while len(queued) > (_STEPS_AHEAD if drains is False else 0):
                if queued[0].query():
                    queued.popleft()
                else:
                    time.sleep(1e-4)  # and threads that decode get the interpreter
                    yield False


def _shapes(batch: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in batch.items()}


class CapturedStep:
    """Runs a step three times as it is, which compiles and tunes it, then captures it once and replays it."""

    def __init__(self, batch: dict[str, Tensor]) -> None:
        self.inputs = {name: torch.empty_like(value) for name, value in batch.items()}
        self._eager_steps_left = 3
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, step: Step, batch: dict[str, Tensor]) -> None:
        for name, value in batch.items():
            self.inputs[name].copy_(value)
        if self._eager_steps_left:
            self._eager_steps_left -= 1
            step(self.inputs)
            return
        if self._graph is None:
            gc.collect()  # an old graph that is collected during the capture would break it
            self._graph = torch.cuda.CUDAGraph()
            # Capturing runs nothing. "thread_local" lets the checkpoint thread copy from the device meanwhile.
            with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
                step(self.inputs)
        self._graph.replay()


def side_by_side(works: Iterable[Work]) -> Work:
    """Each in turn, so that a GPU has several streams to draw from."""
    active = deque(works)
    while active:
        if next(active[0], None) is not None:
            active.rotate(-1)
            yield False
        else:
            active.popleft()
