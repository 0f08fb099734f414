"""Selectors: (probs [N, K], labels [N]) -> bool [N], called once per epoch, warm-up included.

One with a memory is an `nn.Module` that keeps it in buffers, so that it is saved with the run.
"""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from dss.method.trend import MannKendall

Selector = Callable[[Tensor, Tensor], Tensor]


def label_confidence(probs: Tensor, labels: Tensor) -> Tensor:
    return probs.gather(1, labels[:, None])[:, 0]


def top_class(scores: Tensor) -> Tensor:
    """`argmax(1)`, which on a CPU is several times faster in NumPy."""
    by_numpy = scores.is_cpu and scores.dtype == torch.float32
    return torch.from_numpy(scores.detach().numpy().argmax(1)) if by_numpy else scores.argmax(1)


def rank_in_class(values: Tensor, labels: Tensor) -> Tensor:
    """Each sample's place among those with its label, from 0 for the lowest value. Ties go by position."""
    order, sizes = values.argsort(stable=True), labels.bincount()
    return order[labels[order].argsort(stable=True)].argsort() - (sizes.cumsum(0) - sizes)[labels]


def everything(probs: Tensor, labels: Tensor) -> Tensor:
    """No selection: plain cross-entropy."""
    return torch.ones_like(labels, dtype=torch.bool)


def base(probs: Tensor, labels: Tensor) -> Tensor:
    """The prediction agrees with the given label."""
    return top_class(probs) == labels


def gmm(probs: Tensor, labels: Tensor) -> Tensor:
    """The loss falls in the lower of two Gaussian components (Arazo et al., 2019)."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    loss = -(label_confidence(probs, labels).cpu().double() + 1e-6).log()[:, None]
    if loss.max() == loss.min():
        return everything(probs, labels)
    scaled = ((loss - loss.min()) / (loss.max() - loss.min())).numpy()
    mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=1e-6, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # ten iterations are the protocol
        posterior = mixture.fit(scaled).predict_proba(scaled)
    return torch.as_tensor(posterior[:, mixture.means_.argmin()] > 0.5, device=labels.device)


class DIST(nn.Module):
    """Confidence in the label exceeds the sample's own running top confidence (Li et al., 2023)."""

    threshold: Tensor

    def __init__(self, num_samples: int, momentum: float = 0.95) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("threshold", torch.zeros(num_samples))

    def forward(self, probs: Tensor, labels: Tensor) -> Tensor:
        self.threshold.lerp_(probs.amax(1), 1 - self.momentum)
        return label_confidence(probs, labels) > self.threshold


class CT(nn.Module):
    """The label's lead over every other class is rising (Pan et al., 2025)."""

    def __init__(self, num_samples: int, num_classes: int, alpha: float = 0.01) -> None:
        super().__init__()
        self.alpha = alpha
        self.trend = MannKendall(num_samples, num_classes)

    def forward(self, probs: Tensor, labels: Tensor) -> Tensor:
        self.trend.update(label_confidence(probs, labels)[:, None] - probs)
        return self.trend.rising(self.alpha).scatter_(1, labels[:, None], True).all(1)


class Either(nn.Module):
    """The union of two selectors."""

    def __init__(self, first: Selector, second: Selector) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, probs: Tensor, labels: Tensor) -> Tensor:
        return self.first(probs, labels) | self.second(probs, labels)
