"""Features of any origin, put in a form that a linear head or a distance can rely on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dss_io.seeding import derive, seeded_torch

_MOST_CELLS = 10**7  # that statistics are taken from
_MOST_AXES = 1024
_NARROWEST_EMBEDDING = 64
_MOST_SPREAD = 2  # of an embedding's column, over the usual one's
_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class Space:
    """Statistics of the training features. All tensors but `axes` [D, R] and `variances` [R] are [D]."""

    low: Tensor
    high: Tensor
    center: Tensor
    scale: Tensor
    axes: Tensor
    variances: Tensor
    is_embedding: bool  # many columns in one unit, whose sizes mean something

    @classmethod
    def of(cls, features: np.ndarray, rows: np.ndarray) -> "Space":
        rng = derive(0, "space")
        sample = features[np.sort(rng.permutation(rows)[: max(_MOST_CELLS // features.shape[1], _MOST_AXES)])]
        # Of the distinct values, so that neither a column of mostly zeros nor a frequent -9999 decides the range.
        first, last = np.array([np.quantile(np.unique(column), [0.05, 0.95]) for column in sample.T], np.float32).T
        span = torch.from_numpy(last - first)
        low, high = torch.from_numpy(first) - span, torch.from_numpy(last) + span
        tame = torch.from_numpy(sample).clamp_(low, high)
        center, spread = tame.mean(0), tame.std(0, correction=0)
        scale = torch.maximum(spread, span / 6).where(span > 0, torch.inf)  # a column that is seldom on stays small
        in_one_unit = (span > 0).any() and span.max() < 30 * span[span > 0].median()
        is_embedding = bool(len(span) >= _NARROWEST_EMBEDDING and in_one_unit)
        if is_embedding:  # a column that varies less says less; only the very largest must not drown the others
            scale = scale.clamp_min(_MOST_SPREAD * scale[span > 0].median())
        with seeded_torch(rng):
            _, singular, axes = torch.svd_lowrank((tame - center) / scale, min(*tame.shape, _MOST_AXES), niter=1)
        return cls(low, high, center, scale, axes, singular.square() / len(tame), is_embedding)

    def coordinates(self, features: Tensor) -> Tensor:
        """[N, R + 1]: standardised, along the principal axes, and a last column of ones."""
        inputs = torch.ones(len(features), len(self.variances) + 1)
        for block, target in zip(features.split(_BLOCK), inputs.split(_BLOCK), strict=True):
            target[:, :-1] = self._standardised(block) @ self.axes
        return inputs

    def head(self, weights: Tensor) -> nn.Linear:
        """The layer that does to features what `weights` [R + 1, K] do to their coordinates."""
        head = nn.Linear(len(self.center), weights.shape[1]).requires_grad_(False)
        head.weight.copy_((self.axes @ weights[:-1]).T / self.scale)
        head.bias.copy_(weights[-1] - head.weight @ self.center)
        return head

    @property
    def is_rectified(self) -> bool:
        """As after a ReLU."""
        return self.is_embedding and bool(self.center.min() >= 0)

    def points(self, features: Tensor) -> Tensor:
        """[N, D], for Euclidean distances."""
        if not self.is_embedding:
            return self._standardised(features)
        if not self.is_rectified:
            return features - self.center
        # After a ReLU the length says how strongly the network responds, not to what.
        return nn.functional.normalize(features).sub_(nn.functional.normalize(self.center, dim=0))

    def directions(self, features: Tensor) -> Tensor:
        """[N, D], for how alike samples are. Once centred, an image of no class would lie amid all the classes."""
        return nn.functional.normalize(features) if self.is_embedding else self._standardised(features)

    def _standardised(self, features: Tensor) -> Tensor:
        return features.clamp(self.low, self.high).sub_(self.center).div_(self.scale)
