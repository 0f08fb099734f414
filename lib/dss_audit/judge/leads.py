"""What a classifier's leads, from its first class to its second, say of its own errors without any label.

Where the classes form clusters the leads are all about as long. Where they run into each other, many are near zero.
"""

import math

import torch
from torch import Tensor

from dss_audit.judge.labelled import Labelled
from dss_io.seeding import derive

_USELESS, _USELESS_PER_LOG_CLASSES, _STEEPNESS = 0.92, 0.1, 3.3
_CLUSTERED, _CLUSTERED_PER_LOG_CLASSES = 0.86, 0.12  # times the spread that logits of pure noise have


def spread(logits: Tensor) -> float:
    """The leads' deviation over their mean."""
    best = logits.topk(2).values
    lead = best[:, 0] - best[:, 1]
    return (lead.std(correction=0) / lead.mean()).nan_to_num(1).clamp_min(1e-3).item()


def own_errors(logits: Tensor, given: Labelled) -> float:
    """The error rate to expect on right labels, as a share of blind guessing's. A curve fitted on the tuning data."""
    equal_classes = 1 / (1 - given.blind_errors)
    return min(spread(logits) / (_USELESS + _USELESS_PER_LOG_CLASSES * math.log(equal_classes / 2)), 1) ** _STEEPNESS


def are_clustered(logits: Tensor) -> bool:
    """Beyond chance. These must not come from a kernel that trained on its own predictions, which makes plateaus."""
    count, num_classes = logits.shape
    noise = torch.from_numpy(derive(0, "leads").standard_normal((10_000, min(num_classes, 100))))
    most = _CLUSTERED + _CLUSTERED_PER_LOG_CLASSES * math.log(num_classes / 2)
    return spread(logits) / spread(noise) + 0.7 / math.sqrt(count) < most
