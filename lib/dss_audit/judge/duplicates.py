"""Exact and near copies.

A copy is much nearer than the neighbours that come after it. That ratio needs no scale, so it holds for any backbone,
and in a crowd of similar but distinct images it stays near 1.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dss_audit.judge import pixels
from dss_audit.judge.neighbours import among_themselves
from dss_io.seeding import derive

_NEIGHBOURS, _AFTER = 30, 5  # so a group of up to 26 distinct copies is found
# The most that the ratio may be, and the most often that chance may give so low a one.
_SURE, _LIKELY, _POSSIBLE = (0.5, 0.001), (0.65, 0.005), (0.85, 0.1)
_NEARER_THAN_CLASSMATES, _MOST_KIN_IN_CLASS = 0.8, 0.25


@dataclass(frozen=True, eq=False)
class Copies:
    """Two numberings [N] of the samples, from 0."""

    groups: np.ndarray  # shared by copies
    kin: np.ndarray  # shared by whatever might be copies, too


def find_copies(table: pd.DataFrame, points: Tensor) -> Copies:
    """`points` [N, D] belong to the rows of `table`, in its order."""
    distinct = pd.factorize(table.digest)[0]
    firsts = np.unique(distinct, return_index=True)[1]
    if len(firsts) <= _AFTER + 1:
        return Copies(distinct, distinct)
    table, points = table.iloc[firsts], points if len(firsts) == len(points) else points[torch.from_numpy(firsts)]
    distances, rows = among_themselves(points, min(_NEIGHBOURS, len(points) - 1))
    labels = pd.factorize(table.label)[0]
    pairs, ratios = _close_pairs(distances, rows, _classmate_distance(points, labels))
    dimension = _dimension(distances)

    def within(most: float, chance: float) -> np.ndarray:
        # About three other points lie within the ratio's denominator, and a ball's volume goes as radius ** dimension.
        return ratios < min(most, (chance / 3) ** (1 / dimension))

    if table.picture.iloc[0] is None:
        copies = pairs[within(*_LIKELY)]
    else:
        # A missed copy of a val or test image costs most, so each of those is compared with its nearest neighbour too.
        held_out = np.flatnonzero(table.split != "train")
        unsure = np.concatenate([pairs[~within(*_SURE)], np.column_stack([held_out, rows[:, 0].numpy()[held_out]])])
        copies = np.concatenate([pairs[within(*_SURE)], unsure[pixels.are_same(list(table.picture), unsure)]])
    possible = pairs[within(*_POSSIBLE)]
    # Lookalikes that make up much of a class are that class, and held out together they would leave nothing to learn.
    kin = pd.Series(_components(np.concatenate([copies, possible]), len(points)))
    share = kin.groupby([kin, labels]).transform("size").to_numpy() / np.bincount(labels)[labels]
    are_class = pd.Series(share).groupby(kin).transform("max").to_numpy() > _MOST_KIN_IN_CLASS
    kin = _components(np.concatenate([copies, possible[~are_class[possible[:, 0]]]]), len(points))
    return Copies(_components(copies, len(points))[distinct], kin[distinct])


def _close_pairs(distances: Tensor, rows: Tensor, classmate_distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs [P, 2] that might be copies, and their ratios [P]: the mean of how it looks from either side."""
    ratios = distances[:, :-_AFTER] / distances[:, 1:].unfold(1, _AFTER, 1).mean(2).clamp_min(1e-12)
    ratios = ratios.flip(1).cummin(1).values.flip(1)  # all that come before a gap are copies
    # A small, tight class stands before a gap as well.
    is_close = (ratios < 1) & (distances[:, :-_AFTER] < _NEARER_THAN_CLASSMATES * classmate_distance)
    ends = torch.stack([is_close.nonzero()[:, 0], rows[:, :-_AFTER][is_close]], 1).sort(1).values.numpy()
    views = pd.Series(ratios[is_close].numpy()).groupby([ends[:, 0], ends[:, 1]]).agg(["mean", "size"])
    views = views[(views["size"] == 2) & (views["mean"] < _POSSIBLE[0])]
    return views.index.to_frame().to_numpy(np.int64), views["mean"].to_numpy()


def _classmate_distance(points: Tensor, labels: np.ndarray) -> float:
    """Between random images of one label. The lower quartile, since wrong labels add far pairs."""
    order = np.lexsort((derive(0, "classmates").random(len(labels)), labels))
    pairs = np.column_stack([order[:-1], order[1:]])[labels[order[:-1]] == labels[order[1:]]]
    first, second = pairs[:: len(pairs) // 5000 + 1].T
    return (points[first] - points[second]).norm(dim=1).quantile(0.25).item() if len(pairs) else math.inf


def _dimension(distances: Tensor) -> float:
    """Of the data around a typical point, from how slowly the distance grows while the neighbours double."""
    growth = (distances[:, -1] / distances[:, distances.shape[1] // 2 - 1]).log().nanmedian().nan_to_num().item()
    return math.log(2) / min(max(growth, 1e-3), 1)


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Numbers [count] from 0, shared by whatever `pairs` [P, 2] connect."""
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]
