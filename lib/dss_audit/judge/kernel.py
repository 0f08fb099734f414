"""Kernel ridge regression, whose held-out predictions have a closed form, and the head that holds it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from dss_audit.judge.neighbours import nearest
from dss_audit.judge.space import Space
from dss_io.seeding import derive

MOST_LANDMARKS, MOST_CELLS = 3000, 3 * 10**8  # cells: samples × landmarks
_SAMPLES_PER_LANDMARK = 5  # each is their mean, so that a saved model holds no sample's own features
_MOST_SEARCHED = 20_000
_DECAY = 0.65  # per squared distance, where a typical point is 1 from the centre
_PENALTY, _JITTER = 0.4, 1e-3
_BLOCK, _LARGEST_GROUP = 4096, 512


def similarities(points: Tensor, landmarks: Tensor) -> Tensor:
    return torch.cdist(points, landmarks).square_().mul_(-_DECAY).clamp_min_(-30).exp_()


class Points(nn.Module):
    """Features -> the points that the kernel compares: standardised, and shrunk until a typical one has length 1."""

    low: Tensor
    high: Tensor
    center: Tensor
    scale: Tensor
    takes_roots: Tensor

    def __init__(self, num_features: int) -> None:
        super().__init__()
        for name in "low", "high", "center", "scale":
            self.register_buffer(name, torch.zeros(num_features))
        self.register_buffer("takes_roots", torch.tensor(False))

    @classmethod
    def of(cls, features: Tensor, space: Space) -> "Points":
        points = cls(features.shape[1])
        points.low, points.high = space.low, space.high
        if space.is_rectified:  # a few strong responses would decide every distance
            points.takes_roots.fill_(True)
            space = Space.of(points._evened(features).numpy(), np.arange(len(features)))
        points.center, points.scale = space.center, space.scale * space.variances.sum().sqrt().clamp_min(1e-6)
        return points

    def forward(self, features: Tensor) -> Tensor:
        return self._evened(features).sub_(self.center).div_(self.scale)

    def clipped(self, features: Tensor) -> Tensor:
        return features.clamp(self.low, self.high)

    def _evened(self, features: Tensor) -> Tensor:
        return self.clipped(features).relu_().sqrt_() if self.takes_roots else self.clipped(features)


class KernelHead(nn.Linear):
    """A linear layer, plus a weighted sum of similarities to landmarks."""

    landmarks: Tensor
    coefficients: Tensor

    def __init__(self, num_features: int, num_classes: int, num_landmarks: int) -> None:
        super().__init__(num_features, num_classes)
        self.points = Points(num_features)
        self.register_buffer("landmarks", torch.zeros(num_landmarks, num_features))
        self.register_buffer("coefficients", torch.zeros(num_landmarks, num_classes))
        self.requires_grad_(False)

    def forward(self, features: Tensor) -> Tensor:
        near = [
            similarities(self.points(block), self.landmarks) @ self.coefficients for block in features.split(_BLOCK)
        ]
        return super().forward(self.points.clipped(features)) + torch.cat(near)


def choose_landmarks(points: Tensor, seed: int) -> Tensor:
    searched = points[torch.from_numpy(derive(seed, "landmarks").permutation(len(points))[:_MOST_SEARCHED])]
    count = min(MOST_LANDMARKS, MOST_CELLS // len(points))
    return searched[nearest(searched[:count], searched, min(_SAMPLES_PER_LANDMARK, len(points)))[1]].mean(1)


class Ridge:
    """Of any targets on these `points` [N, D]. Samples of one `kin` [N] are held out together."""

    def __init__(self, points: Tensor, landmarks: Tensor, kin: np.ndarray) -> None:
        count = len(landmarks)
        # In this basis the penalty is plain weight decay. Its last column is the intercept.
        gram = similarities(landmarks.double(), landmarks.double()) + _JITTER * torch.eye(count)
        self._whitening = torch.linalg.cholesky(gram, upper=True).float()
        self._basis = torch.ones(len(points), count + 1)
        squares = _PENALTY * torch.eye(count + 1, dtype=torch.float64)
        for block, basis in zip(points.split(_BLOCK), self._basis.split(_BLOCK), strict=True):
            basis[:, :-1] = _divided(similarities(block, landmarks), self._whitening)
            squares += basis.T @ basis
        # In this one the fit is a plain projection.
        self._root = torch.linalg.cholesky(squares, upper=True).float()
        for basis in self._basis.split(_BLOCK):
            basis.copy_(_divided(basis, self._root))
        self._groups = [(rows, self._inflation(rows)) for rows in _by_size(kin)]

    def held_out(self, targets: Tensor) -> Tensor:
        """[N, K]: what a fit without each sample's kin predicts for it."""
        residuals = targets - self._basis @ (self._basis.T @ targets)
        for rows, inflation in self._groups:
            residuals[rows] = inflation @ residuals[rows]
        return targets - residuals

    def fit(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The similarities' coefficients [M, K], and the intercept [K]."""
        weights = torch.linalg.solve_triangular(self._root, self._basis.T @ targets, upper=True)
        return torch.linalg.solve_triangular(self._whitening, weights[:-1], upper=True), weights[-1]

    def _inflation(self, rows: Tensor) -> Tensor:
        """What turns the residuals of groups [G, size] into those of fits without them."""
        basis = self._basis[rows]
        return torch.linalg.inv(torch.eye(rows.shape[1]) - basis @ basis.mT)


def _divided(values: Tensor, upper: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(upper, values, upper=True, left=False)


def _by_size(kin: np.ndarray) -> Iterator[Tensor]:
    """Blocks [G, size] of the rows of equally large groups. A vast group goes in parts."""
    parts = pd.Series(kin).groupby(kin).cumcount().to_numpy() // _LARGEST_GROUP
    _, groups, sizes = np.unique(kin + parts * len(kin), return_inverse=True, return_counts=True)
    order = groups.argsort(kind="stable")
    for size in np.unique(sizes).tolist():
        yield from torch.from_numpy(order[sizes[groups[order]] == size]).view(-1, size).split(_BLOCK // size)
