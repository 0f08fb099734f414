"""Whether a device's fast path trains what plain PyTorch trains. Each check gives a difference and its limit."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

import dss
from dss.backbones.preact import Layers, PreActResNet18
from dss.data.catalog import Catalog
from dss.grid.scheduler import Scheduler
from dss.records import Store
from dss.train.checkpoint import Checkpoint
from dss.train.run import Run

Row = dict[str, Any]


def configs(small: bool) -> dict[str, dss.Config]:
    """On made-up images that can be learnt. The rate is low, so that rounding is not amplified past recognition."""
    rng, count = np.random.default_rng(0), 40 if small else 960
    labels = np.arange(count) % 10
    images = (rng.integers(128, size=(count, 3, 32, 32)) + rng.integers(128, size=(10, 3, 1, 1))[labels]).astype(
        "uint8"
    )
    data = dss.make_dataset((images, labels), (images, labels))
    single = dss.Config(dataset=data, noise="symmetric", noise_rate=0.3, epochs=6, warmup=1, lr=1e-3, lr_drops=(4,))
    single = single.but(width=4, batch_size=16) if small else single
    return {"DSS": single, "DSS+ contrastive": single.but(networks=2, consistency_weight=1, contrastive_weight=0.025)}


def against_plain(name: str, config: dss.Config, device: torch.device) -> list[Row]:
    """Half precision may be as far from float32 as PyTorch's own is, and half as far again."""
    config = config.but(selector=_even_labels, epochs=2, warmup=1)  # one flipped choice would outweigh all rounding
    half = "auto" if device.type == "cuda" else "bfloat16"
    with _exact():
        plain, fast, plain_half, fast_half = (
            _learnt(_run(config.but(precision=precision), device, is_plain))
            for precision in ("float32", half)
            for is_plain in (True, False)
        )
    return [
        _row(f"{name}: fast float32 against eager float32", _distance(fast, plain), 0.02),
        _row(
            f"{name}: fast half precision against it", _distance(fast_half, plain), 1.5 * _distance(plain_half, plain)
        ),
    ]


def resuming(name: str, config: dss.Config, device: torch.device) -> list[Row]:
    with _exact(), tempfile.TemporaryDirectory() as folder:
        stopped, resumed, checkpoint = _run(config, device), _run(config, device), Checkpoint(Path(folder))
        _learnt(stopped, until=3)
        checkpoint.save(stopped)
        checkpoint.wait()
        checkpoint.restore(resumed)
        return [_row(f"{name}: resumed against unbroken", _distance(_learnt(resumed), _learnt(stopped)), 1e-3)]


def side_by_side(both: list[dss.Config], device: torch.device) -> list[Row]:
    """With a warm-up that two runs share."""
    grid, catalog, losses = (
        [*both, both[0].but(ccs=False, selector="dist"), both[0].but(seed=2)],
        Catalog(Path(), device),
        [],
    )
    for groups, lanes in ([grid], 4), ([[config] for config in grid], 1):
        with _exact(), tempfile.TemporaryDirectory() as folder:
            for group in groups:
                Scheduler(store := Store(Path(folder)), catalog, lambda *_: None, lambda: False).train(group, lanes)
            losses.append(torch.tensor([record.metrics["loss"] for record in map(store.find, grid) if record]))
    return [_row("Four runs side by side against each alone: losses", _distance(*losses), 1e-3)]


def _even_labels(probs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return labels % 2 == 0


@contextmanager
def _exact() -> Iterator[None]:
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def _run(config: dss.Config, device: torch.device, is_plain: bool = False) -> Run:
    run = Run(config, Catalog(Path(), device).load(config), device)
    torch.backends.cudnn.benchmark = False
    for learner in run.learners if is_plain else ():
        learner.accelerator.captures, cast(PreActResNet18, learner.network.body).layers = False, Layers()
    return run


def _learnt(run: Run, until: int | None = None) -> list[torch.Tensor]:
    """Trains it. Gives how far the weights have moved since they were drawn, and the test logits."""
    while not run.finished and run.epoch != until:
        for _ in run.train_epoch():
            pass
    moved = [
        (now - first).detach().flatten()
        for each in run.learners
        for now, first in zip(each.network.parameters(), each.new_network(each.number).parameters(), strict=True)
    ]
    return [torch.cat(moved), torch.cat([each.held_out_logits["test"] for each in run.learners])]


def _distance(ours: Any, reference: Any) -> float:
    """The largest relative difference among the parts."""
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(ours, reference, strict=True)]).max().item()


def _row(case: str, difference: float, limit: float) -> Row:
    verdict = "agrees" if difference <= limit else "DIFFERS"
    return {"Case": case, "Difference": difference, "Limit": limit, "Verdict": verdict}
