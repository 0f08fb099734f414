"""Candidate Class Selection."""

import torch
import torch.nn.functional as F
from torch import Tensor


def ccs_loss(logits: Tensor, labels: Tensor, excluded: Tensor) -> Tensor:
    """Cross-entropy over the classes that are not excluded: [B, K], [B], bool [B, K] -> [B].

    Excluded logits get zero gradient. The given label always stays a candidate.
    """
    excluded = excluded.expand_as(logits).scatter(1, labels[:, None], False)
    return F.cross_entropy(logits.masked_fill(excluded, -torch.inf), labels, reduction="none")
