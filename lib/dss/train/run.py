"""One run: the epoch loop over one or two learners."""

import math
import time
import weakref
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dss.config import Config
from dss.data.split import Splits
from dss.method.history import History
from dss.method.trend import MannKendall
from dss.train import metrics
from dss.train.accelerate import Work, side_by_side
from dss.train.learner import Learner
from dss.train.objective import Debiased
from dss.train.selection import build_dss
from dss_io.files import file_sha256
from dss_io.remembered import under
from dss_io.seeding import derive


def check(config: Config, splits: Splits) -> None:
    """Refuse what the data cannot support."""
    if len(splits.train) < 2:
        raise ValueError("fewer than two training samples are left: raise train_size or lower val_fraction")
    if config.reported == "best_val" and splits.tests and splits.val is None:
        raise ValueError("reported 'best_val' needs held-out samples: raise val_fraction, or set reported to 'last'")
    build_dss(config, splits)  # a prior that does not fit


class Run:
    def __init__(self, config: Config, splits: Splits, device: torch.device) -> None:
        self.config, self.splits, self.device = config, splits, device
        self.learners = [Learner(config, splits, device, number) for number in range(config.networks)]
        for learner, peer in zip(self.learners, reversed(self.learners), strict=True):
            learner.peer = weakref.proxy(peer)  # a cycle would keep a finished run's memory
        self.weights_sha256 = file_sha256(config.weights) if config.weights else None
        self.metrics: list[dict[str, float | None]] = []
        self.seconds = 0.0
        self.diverged = False
        self._tracked = np.sort(derive(config.seed, "tracked").permutation(len(splits.train))[: config.tracked_samples])
        self._trajectories: list[Tensor] = []

    @property
    def epoch(self) -> int:
        """How many epochs are done."""
        return len(self.metrics)

    @property
    def finished(self) -> bool:
        return self.diverged or self.epoch == self.config.epochs

    def limit_history(self, budget: float, folder: Path | None) -> None:
        """Before it trains: keep this many bytes of trend history on the device, and the rest in `folder`."""
        trends = [each for learner in self.learners for each in learner.dss.modules() if isinstance(each, MannKendall)]
        for trend in trends:
            trend.history = History(budget / len(trends), folder)

    def train_epoch(self) -> Work:
        """Algorithm 1, lines 7-25. Iterate it to the end; it yields between steps."""
        start, first = time.perf_counter(), self.learners[0]
        works = [learner.train_epoch() for learner in self.learners]
        if self.device.type != "cuda":
            yield from chain(*works)
        elif type(first.objective) is Debiased:
            yield from side_by_side(each.accelerator.on_own_stream(works[each.number]) for each in self.learners)
        else:  # they may read each other
            yield from first.accelerator.on_own_stream(chain(*works))
        self._end_epoch()
        self.seconds += time.perf_counter() - start

    def follow(self, leader: "Run") -> None:
        """Take the epoch that `leader`, a run with the same warm-up, has just trained."""
        for mine, theirs in zip(self.learners, leader.learners, strict=True):
            mine.follow(theirs)
        self._end_epoch()
        self.seconds = leader.seconds

    def _end_epoch(self) -> None:
        first, train = self.learners[0], self.splits.train
        outputs = [tensor for each in self.learners for tensor in (each.loss_sum, *each.held_out_logits.values())]
        if not torch.stack([tensor.sum().isfinite() for tensor in outputs]).all():
            self.diverged = True
            return
        for learner in self.learners:
            with learner.seeded("selector"):
                learner.dss.end_epoch()
        if self.config.networks == 2 and self.config.cross_selection:
            first.dss.swap_masks(self.learners[1].dss)
        for learner in self.learners:
            with learner.seeded("end of epoch"):
                learner.objective.end_epoch(learner)
            learner.epoch += 1
            if learner.epoch in (1, self.config.warmup + 1, self.config.epochs):
                learner.refuse_unsaved_memory()

        row = {"loss": first.loss_sum / len(train)}
        for name, split in self.splits.held_out.items():
            logits = [learner.held_out_logits[name] for learner in self.learners]
            row |= metrics.accuracy_metrics(name, logits, torch.as_tensor(split.labels, device=self.device))
        true_labels = None if train.true_labels is None else torch.as_tensor(train.true_labels, device=self.device)
        row |= metrics.selection_metrics(first.dss, first.logits, first.labels, true_labels)
        values = [value.item() for value in row.values()]
        self.metrics.append({name: None if math.isnan(x) else round(x, 4) for name, x in zip(row, values, strict=True)})
        if len(self._tracked):
            self._trajectories.append((255 * first.dss.probs[self._tracked.tolist()]).round().byte().cpu())

    def arrays(self) -> dict[str, np.ndarray]:
        """What the figures need of a run that has just ended."""
        train, test, num_classes = self.splits.train, self.splits.tests["test"], len(self.splits.classes)
        if self.diverged or train.true_labels is None:
            return {}

        def per_class(labels: np.ndarray) -> np.ndarray:
            return np.bincount(labels, minlength=num_classes).astype(np.int32)

        selected, right = self.learners[0].dss.selected.cpu().numpy(), train.labels == train.true_labels
        logits = torch.stack([learner.held_out_logits["test"] for learner in self.learners]).sum(0)
        arrays = {
            "noise_matrix": np.stack([per_class(train.labels[train.true_labels == c]) for c in range(num_classes)]),
            "selected_correct": per_class(train.labels[selected & right]),
            "selected_wrong": per_class(train.labels[selected & ~right]),
            "test_hits": per_class(test.labels[logits.argmax(1).cpu().numpy() == test.labels]),
            "test_counts": per_class(test.labels),
        }
        if self._trajectories:
            # Three classes per sample keep a record small: the given, the true, and the strongest other one.
            curves = torch.stack(self._trajectories).numpy()
            known = np.stack([train.labels[self._tracked], train.true_labels[self._tracked]], axis=1)
            strength = curves.mean(0)
            np.put_along_axis(strength, known, -1, axis=1)
            classes = np.column_stack([known, strength.argmax(1)])
            confidence = np.take_along_axis(curves, classes[None], axis=2)
            arrays |= {"tracked_indices": self._tracked, "tracked_classes": classes, "tracked_confidence": confidence}
        return arrays

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Named tensors and plain values: all that it takes to go on from the end of an epoch."""
        tensors = {"trajectories": torch.stack(self._trajectories)} if self._trajectories else {}
        for learner in self.learners:
            own = learner.training_state() | learner.dss.state_dict(prefix="dss.") | {"logits": learner.logits}
            learner.refuse_unsaved_memory()
            for kind, memory in learner.memories.items():
                own |= {f"{kind} memory.{name}": tensor for name, tensor in memory.state().items()}
            tensors |= {f"{learner.number}.{name}": tensor for name, tensor in own.items()}
        origin = {"data": self.splits.fingerprint, "weights_sha256": self.weights_sha256}
        return tensors, {"metrics": list(self.metrics), "seconds": self.seconds} | origin

    def load_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        for learner in self.learners:
            own = under(f"{learner.number}.", tensors)
            learner.load_training_state(own)
            learner.dss.load_state_dict(under("dss.", own))
            learner.logits.copy_(own["logits"])
            learner.epoch = len(values["metrics"])
            for kind, memory in learner.memories.items():
                memory.load_state(under(f"{kind} memory.", own))
        self._trajectories = [each.clone() for each in tensors.get("trajectories", [])]
        self.metrics, self.seconds = list(values["metrics"]), values["seconds"]
