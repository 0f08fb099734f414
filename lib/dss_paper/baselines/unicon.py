"""UNICON (Karim et al., 2022), as its code has it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dss import Batch, Learner, Objective
from dss.method.losses import contrastive_loss, pseudo_labels
from dss.method.selectors import rank_in_class
from dss_paper.baselines.divergence import jensen_shannon


@dataclass
class UNICON(Objective):
    """Two networks take turns. Both choose equally many labels of each class; the other samples count as unlabelled."""

    unlabelled_batch: float = 0.5  # times the labelled batch, over the share that is labelled
    unlabelled_weight: float = 30.0
    ramp: float = 16 / 350  # the share of the epochs over which that weight rises
    sharpen: float = 2.0
    mixup_beta: float = 4.0
    networks = 2

    def start(self, learner: Learner) -> None:
        self.probs = torch.zeros_like(learner.dss.probs)  # this network's, of the unaugmented samples
        self.labelled = torch.ones_like(learner.dss.selected)

    def batches(self, learner: Learner) -> Iterator[Batch]:
        is_warm = learner.epoch >= learner.config.warmup
        yield from self._both_kinds(learner) if is_warm else super().batches(learner)
        if learner.epoch + 1 >= learner.config.warmup:
            self.probs = learner.predict().softmax(1)

    def _both_kinds(self, learner: Learner) -> Iterator[Batch]:
        config, order = learner.config, torch.as_tensor(learner.order(), device=learner.device)
        joint = ((self.probs + learner.peer.objective.probs) / 2).clamp_min(1e-30).log()
        for indices in order.split(config.batch_size):  # which debiases them, if the config has MDA
            learner.observe(joint[indices], indices)
        self.labelled, share, trust = select(learner.dss.probs, learner.labels)
        labelled, unlabelled = (order[self.labelled[order] == kind].cpu().numpy() for kind in (True, False))
        size = min(config.batch_size // 2, len(labelled))
        steps, others = len(labelled) // size, max(2, int(self.unlabelled_batch * size / share))
        labelled, unlabelled = labelled[: steps * size], np.resize(unlabelled, steps * others)
        views, mixing = ["weak", "weak", "strong", "strong"], learner.rng("mixup")
        learner.peer.network.eval()
        for step, (batch, rest) in enumerate(
            zip(
                learner.batches(labelled, views, size, trust=trust.cpu().numpy()[labelled]),
                learner.batches(unlabelled, views, others, learner.rng("unlabelled views")),
                strict=True,
            )
        ):
            ramp = (learner.epoch + step / steps - config.warmup) / (self.ramp * config.epochs)
            numbers = {"ramp": min(ramp, 1), "share": 0.5 + abs(mixing.beta(self.mixup_beta, self.mixup_beta) - 0.5)}
            yield (
                batch
                | {"unlabelled weak": rest["weak"], "unlabelled strong": rest["strong"]}
                | {name: torch.tensor(number) for name, number in numbers.items()}
            )

    def loss(self, learner: Learner, batch: Batch) -> Tensor:
        if "trust" not in batch:
            return F.cross_entropy(learner.forward(batch["weak"], batch["indices"]), batch["labels"])
        config, share, count = learner.config, float(batch["share"]), len(batch["strong"])
        inputs, targets = (
            torch.cat([batch["strong"], batch["unlabelled strong"]]).float(),
            self._targets(learner, batch),
        )
        partner = torch.randperm(len(inputs)).to(learner.device)
        logits = learner.forward(inputs.index_select(0, partner).lerp_(inputs, share))
        targets, probs = targets.index_select(0, partner).lerp_(targets, share), logits.softmax(1)
        loss = F.cross_entropy(logits[:count], targets[:count]) - (probs.shape[1] * probs.mean(0)).log().mean()
        loss = loss + self.unlabelled_weight * float(batch["ramp"]) * F.mse_loss(probs[count:], targets[count:])
        if config.contrastive_weight:
            projections = learner.project(batch["unlabelled strong"])
            loss = loss + config.contrastive_weight * contrastive_loss(projections, config.contrastive_temperature)
        return loss

    @torch.no_grad()
    def _targets(self, learner: Learner, batch: Batch) -> Tensor:
        """For both strong views of the labelled samples, then of the unlabelled ones."""

        def guess(pairs: Tensor, of: Learner) -> Tensor:
            return learner.forward(pairs, network=of.network).softmax(1).unflatten(0, (2, -1)).mean(0)

        own = guess(batch["weak"], learner)
        refined = own.lerp(F.one_hot(batch["labels"], own.shape[1]).float(), batch["trust"][:, None])
        guessed = (guess(batch["unlabelled weak"], learner) + guess(batch["unlabelled weak"], learner.peer)) / 2
        return torch.cat([pseudo_labels(each, self.sharpen).repeat(2, 1) for each in (refined, guessed)])

    def end_epoch(self, learner: Learner) -> None:
        learner.dss.selected.copy_(self.labelled)  # for the metrics


def select(probs: Tensor, labels: Tensor) -> tuple[Tensor, float, Tensor]:
    """Which samples keep their labels, the share R below the mean divergence, and each label's weight."""
    divergence = jensen_shannon(probs, labels) * math.log(2)
    share = max((divergence < divergence.mean()).float().mean().item(), 1 / len(labels))
    per_class = max(1, int(share * len(labels) / probs.shape[1]))
    return rank_in_class(divergence, labels) < per_class, share, torch.where(divergence < 0.5, 1, 1 - divergence)
