"""What a run trains and is scored on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dss.data.batches import Source

Statistics = tuple[tuple[float, ...], tuple[float, ...]]
"""Mean and standard deviation per channel, on the 0-1 scale."""


@dataclass(frozen=True, eq=False)
class Split:
    inputs: Source
    labels: np.ndarray
    true_labels: np.ndarray | None = None  # where known; for the metrics, never for training

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> "Split":
        true_labels = None if self.true_labels is None else self.true_labels[indices]
        return Split(self.inputs.take(indices), self.labels[indices], true_labels)


@dataclass(frozen=True, eq=False)
class Benchmark:
    train: Split
    val: Split | None
    tests: Mapping[str, Split]  # the main one is named "test"
    classes: Sequence[str]
    statistics: Statistics = ((0.5,), (0.5,))  # for backbones that bring none
    fingerprint: str = ""
    whole: bool = True  # false for a partial copy of a data set

    @property
    def held_out(self) -> dict[str, Split]:
        """The splits that are scored after each epoch."""
        return ({"val": self.val} if self.val else {}) | dict(self.tests)


@dataclass(frozen=True, eq=False)
class ImageSet:
    """A small data set as read: uint8 images [N, C, H, W] and true labels."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    classes: Sequence[str]
    statistics: Statistics
