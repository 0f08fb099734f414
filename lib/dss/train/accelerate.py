"""What a GPU adds to the step: half precision, compilation, a CUDA graph and a stream of its own."""

import gc
import importlib.util
import os
import shutil
import sysconfig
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

from dss.devices import compute_dtype

Step = Callable[..., None]
Work = Iterator[bool]
"""Work that yields after each step that it has queued, so that other work can queue its own in between."""
_STREAM_OWNERS: "WeakValueDictionary[int, Accelerator]" = WeakValueDictionary()


def can_compile(device: torch.device) -> bool:
    """Inductor needs Triton, a C compiler with Python's headers, and a card from Volta on."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (7, 0)
        and importlib.util.find_spec("triton") is not None
        and Path(sysconfig.get_path("include"), "Python.h").exists()
        and any(shutil.which(compiler) for compiler in (os.environ.get("CC", "gcc"), "clang"))
    )


class Accelerator:
    """Runs one network's work as fast as its device allows. On a CPU every method is a pass-through."""

    def __init__(self, device: torch.device, precision: str, body: nn.Module) -> None:
        self.device, self.dtype = device, compute_dtype(device, precision)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.captures, self.compiles = device.type == "cuda", can_compile(device)
        self._backend: Any = torch.get_device_module(device)
        self._captured: CapturedStep | None = None
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        if self.compiles:
            body.compile(dynamic=False)

    def autocast(self) -> AbstractContextManager[Any]:
        if self.dtype == torch.float32:
            return nullcontext()
        return torch.autocast(self.device.type, self.dtype, cache_enabled=False)  # the cache would outlive a capture

    def update(self, optimizer: torch.optim.SGD) -> None:
        """One step of a fused optimiser with one group of parameters, whose momentum buffers exist."""
        if self.scaler.is_enabled() or self.device.type != "cpu":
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
            if self._captured is None or self._captured.inputs.keys() != batch.keys():
                self._captured = CapturedStep(batch)
            self._captured(step, batch)
        else:
            with self.compiled_if(full_batch):
                step(**batch)

    @cached_property
    def _stream(self) -> Any:
        if self.device.type != "cuda":
            return torch.cpu.Stream()
        # torch hands out 32 streams in turn. Two graphs on one would share, and free, each other's workspace.
        for _ in range(32):
            stream = torch.cuda.Stream(self.device)
            if _STREAM_OWNERS.setdefault(stream.cuda_stream, self) is self:
                return stream
        raise RuntimeError("more than 32 networks are training on one GPU")

    def on_own_stream(self, work: Work) -> Work:
        """`work`, ordered after what the caller has queued so far and before what it queues afterwards."""
        caller = self._backend.current_stream(self.device)
        self._stream.wait_stream(caller)
        while True:
            with self._backend.stream(self._stream):
                if not next(work, False):
                    break
            yield True
        caller.wait_stream(self._stream)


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
            step(**self.inputs)
            return
        if self._graph is None:
            gc.collect()  # an old graph that is collected during the capture would break it
            self._graph = torch.cuda.CUDAGraph()
            # Capturing runs nothing. "thread_local" lets the checkpoint thread copy from the device meanwhile.
            with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
                step(**self.inputs)
        self._graph.replay()


def side_by_side(works: Iterable[Work]) -> Work:
    """One step of each in turn, so that a GPU has several streams to draw from."""
    active = deque(works)
    while active:
        if next(active[0], False):
            active.rotate(-1)
            yield True
        else:
            active.popleft()
