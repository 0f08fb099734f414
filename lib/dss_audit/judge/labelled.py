"""The labels as they are judged."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dss_io.seeding import derive
from dss_io.subsets import stratified

SMALL_CLASS = 15  # below this size
_UNEVEN_SIZES = 0.4, 0.7  # deviations of the log of the size of a sample's class
_MOST_CELLS, _FEWEST_PER_CLASS = 10**6, 20


@dataclass(frozen=True, eq=False)
class Labelled:
    labels: Tensor  # [N], from 0 to num_classes - 1
    reviewed: Tensor  # bool [N]: confirmed by a person
    num_classes: int

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "Labelled":
        return Labelled(self.labels[rows], self.reviewed[rows], self.num_classes)

    @property
    def sizes(self) -> Tensor:
        return torch.bincount(self.labels, minlength=self.num_classes)

    @property
    def log_shares(self) -> Tensor:
        return (self.sizes + 0.5).log().log_softmax(0)

    @property
    def blind_errors(self) -> float:
        """The error rate of guesses that follow the classes' shares."""
        return 1 - (2 * self.log_shares).exp().sum().item()

    @property
    def imbalance(self) -> float:
        """0 where a labeller's preferences may explain the classes' sizes, rising to 1 where they cannot."""
        shares = self.log_shares.exp()
        spread = (shares @ (self.log_shares - shares @ self.log_shares).square()).sqrt().item()
        return float(np.interp(spread, _UNEVEN_SIZES, (0, 1)))

    @property
    def is_rare(self) -> Tensor:
        """bool [K]: small, and far smaller than the class of a typical sample."""
        return (self.sizes < SMALL_CLASS) & (3 * self.sizes <= self.sizes[self.labels].median())

    def sample(self, most: int = _MOST_CELLS) -> Tensor:
        """Rows enough to fit a few numbers per class: all of them, unless the set is large."""
        count = max(min(_MOST_CELLS // self.num_classes, most), _FEWEST_PER_CLASS * self.num_classes)
        return torch.from_numpy(stratified(self.labels.numpy(), count, derive(0, "sample")).astype(np.int64))
