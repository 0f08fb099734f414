"""What training a head and fine-tuning a backbone have in common."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dss.config import Config
from dss.method import selectors
from dss.train.run import Run

HISTORY_BYTES = 2**30  # of trend history in memory; the rest goes to disk
_LEAST_KEPT = 1 / 3


def dss_config(reviewed: np.ndarray, **settings: Any) -> Config:
    """DSS for real data: classes of any size, and epochs of few steps, which MDA's running mean must follow."""
    return Config(
        selector=partial(base_keeping_every_class, reviewed),
        prior="labels",
        mda_momentum=0.9,
        schedule="cosine",
        reported="last",
        **settings,
    )


def base_keeping_every_class(reviewed: np.ndarray, probs: Tensor, labels: Tensor) -> Tensor:
    """BASE, the reviewed labels, and each class's most confident third: a class that is dropped never comes back."""
    rank = selectors.rank_in_class(-selectors.label_confidence(probs, labels), labels)
    kept = (rank < _LEAST_KEPT * labels.bincount()[labels]) | torch.as_tensor(reviewed, device=labels.device)
    return selectors.base(probs, labels) | kept


def train_epoch(run: Run) -> None:
    for _ in run.train_epoch():
        pass
    if run.diverged:
        raise FloatingPointError(f"training diverged in epoch {run.epoch + 1} at learning rate {run.config.lr:g}")
