"""Nearest neighbours, in blocks: no N × N matrix is ever held."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dss_io.seeding import derive

MOST_FOR_EXACT_SEARCH = 20_000
_CELL_SIZE, _CELLS_PER_POINT = 1000, 6
_BLOCK = 1024


def nearest(queries: Tensor, base: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Distances [N, count] in rising order, and their rows in `base`."""
    distances, rows = torch.empty(len(queries), count), torch.empty(len(queries), count, dtype=torch.long)
    squares = base.square().sum(1)
    for start in range(0, len(queries), _BLOCK):
        block, place = queries[start : start + _BLOCK], slice(start, start + _BLOCK)
        partial, rows[place] = torch.addmm(squares, block, base.T, alpha=-2).topk(count, largest=False)
        distances[place] = (partial + block.square().sum(1, keepdim=True)).clamp_min(0).sqrt()
    return distances, rows


def among_themselves(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each point's nearest others. In a large set, only those that have its k-means cell among their nearest cells."""
    if len(points) <= MOST_FOR_EXACT_SEARCH:
        distances, rows = nearest(points, points, count + 1)
    else:
        centers = _cell_directions(points)
        near = nearest(points, centers, min(_CELLS_PER_POINT, len(centers)))[1]
        distances = torch.empty(len(points), count + 1)
        rows = torch.empty_like(distances, dtype=torch.long)
        for cell in near[:, 0].unique():
            inside, around = (near[:, 0] == cell).nonzero()[:, 0], (near == cell).any(1).nonzero()[:, 0]
            around = around if len(around) > count else torch.arange(len(points))
            distances[inside], found = nearest(points[inside], points[around], count + 1)
            rows[inside] = around[found]
    # Rounding may put a close copy before the point itself.
    others = (rows == torch.arange(len(points))[:, None]).int().argsort(dim=1, stable=True)[:, :count]
    return distances.gather(1, others), rows.gather(1, others)


def _cell_directions(points: Tensor) -> Tensor:
    """Spherical k-means. In many dimensions the plain kind gives nearly all points to the few centres near the mean."""
    count = len(points) // _CELL_SIZE
    sample = points[torch.from_numpy(derive(0, "cells").permutation(len(points))[: 50 * count])]
    centers = normalize(sample[:count])
    for _ in range(3):
        centers = normalize(centers.index_add(0, nearest(sample, centers, 1)[1][:, 0], sample))
    return centers
