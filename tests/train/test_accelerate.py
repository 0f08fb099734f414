"""The GPU path: as far as a CPU can show it, and for real where there is a GPU."""

import itertools
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import tiny
from dss.config import Config
from dss.data.catalog import Catalog
from dss.train import accelerate
from dss.train.run import Run
from dss_io.devices import choose_device
from dss_paper.baselines import ELR, GCE

aten = torch.ops.aten
WAITS_FOR_THE_DEVICE = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.lift_fresh}


class TapeGraph(TorchDispatchMode):
    """Acts as a CUDA graph does: replays the recorded kernels on the same memory, with no Python in between."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.tape, self.just_recorded = [], True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op.overloadpacket not in WAITS_FOR_THE_DEVICE, op
        if op.overloadpacket in (aten.index, aten.index_put_):
            assert all(index.dtype != torch.bool for index in args[1] if index is not None)
        result = op(*args, **(kwargs or {}))
        if op.namespace == "aten" and not op.is_view:
            self.tape.append((op, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        if self.just_recorded:  # recording ran the kernels, which a real capture does not
            self.just_recorded = False
            return
        TapeGraph.replays += 1
        for op, args, kwargs, recorded in self.tape:
            for old, new in zip(tree_leaves(recorded), tree_leaves(op(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old is not new:
                    old.copy_(new)


@pytest.mark.parametrize(
    "config",
    [
        tiny.DSS,
        tiny.DSS_PLUS,
        tiny.DSS_PLUS.but(consistency_selected_only=True),
        tiny.DSS.but(objective=ELR),
        tiny.DSS.but(objective=GCE),
    ],
)
def test_a_replayed_step_equals_the_eager_one(config, monkeypatch):
    @contextmanager
    def capture(graph, **options):
        with graph:
            yield

    monkeypatch.setattr(torch.cuda, "CUDAGraph", TapeGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)
    monkeypatch.setattr(TapeGraph, "replays", 0)
    captured = tiny.digits_run(config)
    for learner in captured.learners:
        learner.accelerator.captures = True
    tiny.assert_same_state(tiny.train(captured), tiny.train(tiny.digits_run(config)))
    assert TapeGraph.replays > 30


def test_the_network_compiles_once_for_training_and_once_for_testing_whatever_the_seed(monkeypatch):
    graphs, real_compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    config = Config(backbone="timm:test_resnet", image_size=32, batch_size=16, epochs=2, warmup=1, consistency_weight=1)
    eager = tiny.train(Run(config, tiny.colour_benchmark(), tiny.CPU))
    monkeypatch.setattr(accelerate, "can_compile", lambda device: True)
    monkeypatch.setattr(torch, "compile", lambda call, **options: real_compile(call, backend=backend, **options))
    compiled = tiny.train(Run(config, tiny.colour_benchmark(), tiny.CPU))
    tiny.train(Run(config.but(seed=2), tiny.colour_benchmark(), tiny.CPU))
    assert len(graphs) == 2
    torch.testing.assert_close(compiled.state()[0], eager.state()[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_stays_close_and_keeps_float32_statistics(dtype, monkeypatch):
    exact = tiny.train(tiny.digits_run(tiny.DSS_PLUS), epochs=4)
    monkeypatch.setattr(accelerate, "compute_dtype", lambda device, precision: dtype)
    half = tiny.train(tiny.digits_run(tiny.DSS_PLUS), epochs=4)
    assert half.metrics[-1]["loss"] == pytest.approx(exact.metrics[-1]["loss"], rel=0.02)
    state, values = half.state()
    assert {tensor.dtype for tensor in state.values() if tensor.is_floating_point()} == {torch.float32}
    assert ("0.loss_scale" in state) == (dtype == torch.float16)
    resumed = tiny.digits_run(tiny.DSS_PLUS)
    resumed.load_state(state, values)
    tiny.assert_same_state(tiny.train(resumed), tiny.train(half))


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="not available"):
        choose_device("cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("config", [tiny.DSS, tiny.DSS_PLUS])
def test_the_gpu_path_follows_the_cpu(config):
    device, config = choose_device("cuda"), config.but(precision="float32")
    gpu, cpu = tiny.train(Run(config, Catalog(None, device).load(config), device)), tiny.train(tiny.digits_run(config))
    assert [row["loss"] for row in gpu.metrics] == pytest.approx([row["loss"] for row in cpu.metrics], rel=0.05)


def test_live_networks_never_share_a_stream(monkeypatch):
    pool = itertools.cycle(SimpleNamespace(cuda_stream=-number) for number in range(1, 33))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device, priority: next(pool))

    def accelerator():
        made = accelerate.Accelerator(tiny.CPU, "auto", torch.nn.Identity())
        made.device = torch.device("cuda", 0)
        return made

    kept = accelerator()
    assert all(kept._stream is not accelerator()._stream for _ in range(100))


def test_work_runs_ahead_of_its_stream_by_a_bounded_number_of_steps_and_drains_when_it_asks(monkeypatch):
    class SlowStream:
        """It gets through one step for every three times that it is asked."""

        queued = asked = 0

        def wait_stream(self, other):
            pass

        def record_event(self):
            self.queued += 1
            return SimpleNamespace(query=lambda place=self.queued: self.has_done(place))

        def has_done(self, place):
            self.asked += 1
            return self.asked // 3 >= place

        def pending(self):
            return self.queued - self.asked // 3

    def work():
        for _ in range(20):
            backlog.append(stream.pending())
            yield False
        yield True
        backlog.append(stream.pending())

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(accelerate, "_STEPS_AHEAD", 5)
    accelerator, backlog = accelerate.Accelerator(tiny.CPU, "auto", torch.nn.Identity()), []
    accelerator._stream = stream = SlowStream()
    turns = list(accelerate.side_by_side([accelerator.on_own_stream(work())]))
    assert backlog == [0, 1, 2, 3, 4, *[5] * 15, 0] and stream.pending() == 0 and len(turns) > 20
