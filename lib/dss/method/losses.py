"""The terms that DSS+ adds. Shapes never depend on the data, so a step that uses them can be captured."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pseudo_labels(probs: Tensor, exponent: float) -> Tensor:
    """Eq. 6 with `exponent` for 1/T: above 1 sharpens, below 1 flattens. [B, K] -> [B, K]."""
    powered = (probs / probs.amax(1, keepdim=True)) ** exponent
    return powered / powered.sum(1, keepdim=True)


def mixup(images: Tensor, targets: Tensor, share: Tensor, eligible: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Eq. 7: mix each eligible sample with the next eligible one of a shuffled batch. `share` is ℓ, [B].

    By default all are eligible. The mixtures come first.
    The remaining rows repeat eligible images with an all-zero target, which costs no loss.
    """
    share = torch.maximum(share, 1 - share)

    def mix(own: Tensor, partner: Tensor) -> Tensor:
        """Overwrites `partner`, a copy."""
        weight = share.view(-1, *[1] * (own.ndim - 1))
        return partner.float().mul_(1 - weight).addcmul_(own.float(), weight)

    if eligible is None:
        return mix(images, images.roll(-1, 0)), mix(targets, targets.roll(-1, 0))
    order, count = (~eligible).int().argsort(stable=True), eligible.sum()
    row = torch.arange(len(images), device=images.device)
    own, partner = order[row % count.clamp_min(1)], order[(row + 1) % count.clamp_min(1)]
    return mix(images[own], images[partner]), mix(targets[own], targets[partner]) * (row < count)[:, None]


def contrastive_loss(projections: Tensor, temperature: float) -> Tensor:
    """SimCLR's loss on [2B, D], where rows i and B + i are two views of one sample."""
    unit = F.normalize(projections, dim=1)
    row = torch.arange(len(unit), device=unit.device)
    similarity = (unit @ unit.T / temperature).masked_fill(row[:, None] == row, -torch.inf)
    return F.cross_entropy(similarity, row.roll(len(unit) // 2))
