"""Numbered folders may be classes, or parts of a data set. Their names cannot say which, but their images can."""

import math

import torch
from torch import Tensor

from dss_audit.judge.labelled import Labelled
from dss_audit.judge.neighbours import nearest
from dss_io.seeding import derive

_MOST_SEARCHED, _MOST_NEIGHBOURS = 5000, 5
_SIGNIFICANT = 3  # standard errors


def are_shards(points: Tensor, given: Labelled) -> bool:
    """Whether an image's nearest neighbours share its label no more than by chance, in a set that is large enough."""
    rows = torch.from_numpy(derive(0, "shards").permutation(len(given))[:_MOST_SEARCHED])
    points, given = points[rows], given[rows]
    mates = given.sizes[given.labels] - 1
    count = min(_MOST_NEIGHBOURS, int(mates.median()))
    if not count:
        return False
    shared = (given.labels[nearest(points, points, count + 1)[1][:, 1:]] == given.labels[:, None]).float().mean().item()
    chance = mates.float().mean().item() / (len(given) - 1)
    margin = _SIGNIFICANT * math.sqrt(2 * chance * (1 - chance) / (len(given) * count))  # most pairs count twice
    return shared - chance < margin < (1 - chance) / 2
