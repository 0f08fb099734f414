"""What a classifier's leads, from its first class to its second, say of its own errors without any label.

Where the classes form clusters the leads are all about as long. Where they run into each other, many are near zero.
"""

import math

from torch import Tensor

from dss_audit.judge.labelled import Labelled

_USELESS, _USELESS_PER_LOG_CLASSES, _STEEPNESS = 0.92, 0.1, 3.3


def lengths(logits: Tensor) -> Tensor:
    best = logits.topk(2).values
    return best[:, 0] - best[:, 1]


def own_errors(logits: Tensor, given: Labelled) -> float:
    """The error rate to expect on right labels, as a share of blind guessing's. A curve fitted on the tuning data."""
    lead, equal_classes = lengths(logits), 1 / (1 - given.blind_errors)
    spread = (lead.std(correction=0) / lead.mean()).nan_to_num(1).clamp_min(1e-3).item()
    return min(spread / (_USELESS + _USELESS_PER_LOG_CLASSES * math.log(equal_classes / 2)), 1) ** _STEEPNESS
