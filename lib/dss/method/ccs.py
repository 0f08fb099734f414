"""Candidate Class Selection."""

import torch
import torch.nn.functional as F
from torch import Tensor


def other_classes(labels: Tensor, num_classes: int) -> Tensor:
    """True everywhere but at each sample's label: [B] -> bool [B, K]."""
    return labels[:, None] != torch.arange(num_classes, device=labels.device)


def ccs_loss(logits: Tensor, labels: Tensor, excluded: Tensor) -> Tensor:
    """Cross-entropy over the classes that are not excluded: [B, K], [B], bool [B, K] -> [B].

    Excluded logits get zero gradient. The given label always stays a candidate.
    """
    excluded = excluded & other_classes(labels, logits.shape[1])
    return F.cross_entropy(logits.masked_fill(excluded, -torch.inf), labels, reduction="none")
