"""From the kernel's outputs to logits.

Ridge regression gives every unlikely class about zero, so on its own it cannot rank them. The other outputs can: what
looks like a cat may be a dog, and is hardly a ship. A linear discriminant of the outputs learns that.
"""

import torch
from torch import Tensor

from dss_audit.judge.labelled import Labelled
from dss_audit.judge.noise import NoiseModel

_SHRINKAGE = 0.5  # of the mean variance, added to each
_MOST_SHARE, _LEAST_SHARE = 0.8, 0.05


class Discriminant:
    """Gaussian classes of one covariance, fitted to `outputs` [N, K] with the chances `targets` [N, K] of each."""

    def __init__(self, outputs: Tensor, targets: Tensor) -> None:
        self._center = outputs.mean(0)
        outputs = outputs - self._center
        self._sizes = targets.sum(0) + 1  # one more at the centre, so that no class is ever empty
        means = targets.T @ outputs / self._sizes[:, None]
        within = (outputs.T @ outputs - (means.T * (self._sizes + 1)) @ means) / len(outputs)
        ridge = (_SHRINKAGE * within.diag().mean()).clamp_min(1e-4)
        self.precision = torch.linalg.inv(within + ridge * torch.eye(len(means)))
        self.weight = self.precision @ means.T
        self._lengths = (means.T * self.weight).sum(0)
        self.bias = -self._lengths / 2 - self._center @ self.weight

    def held_out(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The logits [N, K] of the samples that were fitted, each with the classes' means taken without it."""
        outputs = outputs - self._center
        own = (outputs @ self.precision).mul_(outputs).sum(1, keepdim=True)
        distances = (outputs @ self.weight).mul_(-2).add_(own).add_(self._lengths)
        return distances.div_((targets / self._sizes).sub_(1).square_()).sub_(own).div_(-2)


class Readout:
    """A mix of each class's own output and the discriminant. Their scales are fitted once, to these first outputs."""

    def __init__(self, outputs: Tensor, targets: Tensor, given: Labelled) -> None:
        def scale_of(logits: Tensor) -> Tensor:
            return NoiseModel.of(logits + given.log_shares, given).scale

        # The discriminant has as many numbers to learn for a class as there are classes.
        size = 1 / given.sizes.clamp_min(1).reciprocal().mean().item()
        share = _MOST_SHARE * size / (size + given.num_classes)
        self._discriminant_scale = 0.0
        if share < _LEAST_SHARE or given.num_classes == 2:  # of two classes, there are no others to rank
            share = 0.0
        else:
            self._discriminant_scale = (
                share * scale_of(Discriminant(outputs, targets).held_out(outputs, targets)).item()
            )
        # Ridge regression shrinks small and hard classes most. Rare ones are too unsure to be evened.
        typical = (outputs * targets).sum(0) / targets.sum(0)
        evening = (typical / typical.max().clamp_min(1e-6)).clamp_min(0.25).where(~given.is_rare, 1) ** -0.75
        self._own_scales, self._log_shares = (1 - share) * evening * scale_of(outputs * evening), given.log_shares

    def fit(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The held-out logits [N, K], and the weight [K, K] and bias [K] that give those of new outputs."""
        logits, weight, bias = outputs * self._own_scales + self._log_shares, self._own_scales.diag(), self._log_shares
        if scale := self._discriminant_scale:
            discriminant = Discriminant(outputs, targets)
            logits.add_(discriminant.held_out(outputs, targets), alpha=scale)
            weight, bias = weight + scale * discriminant.weight, bias + scale * discriminant.bias
        return logits, weight, bias
