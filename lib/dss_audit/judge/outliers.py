"""Samples that belong to no class: far from every class's centre, and far from the typical samples of all classes."""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from dss_audit.judge.neighbours import nearest

_TYPICAL_SHARE = 0.8
_MOST_REFERENCES, _NEIGHBOURS = 4000, 10
_DEVIATIONS = 2, 2.4  # between directions no distance is much more
_FEWEST = 20  # samples; fewer say nothing of what is usual


def find_outliers(points: Tensor, labels: Tensor) -> Tensor:
    """bool [N]. Only the typical samples serve as a reference, so that outliers cannot vouch for each other."""
    if len(points) < _FEWEST:
        return torch.zeros(len(points), dtype=torch.bool)
    typical = torch.ones(len(points), dtype=torch.bool)
    for _ in range(3):
        to_center = _to_nearest_center(points, labels, typical)
        typical = to_center <= to_center.quantile(_TYPICAL_SHARE)
    references = typical.nonzero()[:, 0]
    references = references[:: len(references) // _MOST_REFERENCES + 1]
    distances, rows = nearest(points, points[references], _NEIGHBOURS + 1)
    is_itself = references[rows[:, 0]] == torch.arange(len(points))
    to_typical = torch.where(is_itself, distances[:, 1:].mean(1), distances[:, :-1].mean(1))
    deviations = _deviations(_deviations((to_center + 1e-12).log()) + _deviations((to_typical + 1e-12).log()))
    # The bar rises with the set, so that chance puts only about √N / 2 samples over it.
    is_outlier = deviations > np.clip(NormalDist().inv_cdf(1 - 0.5 / math.sqrt(len(points))), *_DEVIATIONS)
    # A class that is unlike all the others is still a class.
    return is_outlier & (torch.bincount(labels, is_outlier.float()) <= torch.bincount(labels) / 2)[labels]


def _to_nearest_center(points: Tensor, labels: Tensor, typical: Tensor) -> Tensor:
    """A sample is left out of its own class's centre. A class with no typical sample has its centre from all."""
    counted = (typical | (torch.bincount(labels, typical.float()) < 2)[labels]).float()
    sizes = torch.bincount(labels, counted).float()
    centers = torch.zeros(len(sizes), points.shape[1]).index_add_(0, labels, points * counted[:, None])
    distances, classes = nearest(points, centers / sizes.clamp_min(1)[:, None], 2)
    without_itself = distances * (sizes[labels] / (sizes[labels] - counted))[:, None]
    return without_itself.where(classes == labels[:, None], distances).nan_to_num(torch.inf).amin(1)


def _deviations(values: Tensor) -> Tensor:
    """Above the median, in the standard deviations of a normal curve that fits the upper half short of its tail."""
    values = values - values.median()
    return values / values.quantile(0.84).clamp_min(1e-12)
