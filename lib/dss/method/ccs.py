"""Candidate Class Selection."""

import torch
import torch.nn.functional as F
from torch import Tensor


def ccs_loss(logits: Tensor, labels: Tensor, excluded: Tensor) -> Tensor:
    """Cross-entropy over the classes that are not excluded: [B, K], [B], bool [B, K] -> [B].

    Excluded logits get zero gradient. The given label always stays a candidate. With soft labels [B, K], so does
    every class that has more than its row's least share.
    """
    if labels.ndim == 1:
        excluded = excluded.expand_as(logits).scatter(1, labels[:, None], False)
        return F.cross_entropy(logits.masked_fill(excluded, -torch.inf), labels, reduction="none")
    least, most = labels.aminmax(dim=1, keepdim=True)
    excluded = excluded & (labels == least) & (least < most)
    return -(labels * logits.masked_fill(excluded, -torch.inf).log_softmax(1).masked_fill(excluded, 0)).sum(1)
