"""Mistakes in a training loop that would otherwise give a wrong selection without a word.

A step only counts, on the device. The counts are read at the epoch's end.
"""

import torch
from torch import Tensor, nn

from dss.method.selectors import top_class

MOST_PASSES_PER_EPOCH = 8
_FEWEST_TO_JUDGE = 30
_USE_FIXED_INDICES = "Have the data set return each sample's own index from __getitem__."
_BAD_VALUES = {
    "indices": "indices must be whole numbers from 0 to {last_sample}, each sample's own and no running count. "
    "A subset, such as random_split's, keeps the "
    "indices of the whole data set: give DSS the whole set's size as num_samples, or number the subset anew.",
    "labels": "labels must be whole numbers from 0 to {last_class}, or soft labels [B, K] that are not negative.",
}


class Watch(nn.Module):
    """Nothing here is saved: after a resume, the comparison with the last epoch waits for one epoch."""

    bad_values: Tensor  # one flag for each of _BAD_VALUES
    seen: Tensor  # [N]: in this epoch
    revisits: Tensor  # (samples that came again in this epoch, those of them with another label)

    def __init__(self, num_samples: int, num_classes: int) -> None:
        super().__init__()
        self.num_samples, self.num_classes = num_samples, num_classes
        self.register_buffer("bad_values", torch.zeros(len(_BAD_VALUES), dtype=torch.bool), persistent=False)
        self.register_buffer("seen", torch.zeros(num_samples, dtype=torch.bool), persistent=False)
        self.register_buffer("revisits", torch.zeros(2, dtype=torch.long), persistent=False)
        self.restart()

    def restart(self) -> None:
        """Forget the epochs so far."""
        self._last_epoch: Tensor | None = None  # [(seen, label, predicted class), N]
        self._start_epoch()

    def checked(self, name: str, values: Tensor, valid: Tensor) -> Tensor:
        """`values` on the device, with zero for those that are not valid. On the host, such a value raises at once."""
        if not valid.is_cpu:
            self.bad_values[list(_BAD_VALUES).index(name)].logical_or_(~valid.all())
            values = values.where(valid, 0)
        elif not valid.all():
            raise ValueError(f"Got {values[~valid][0].item():g}, but {self._rule(name)}")
        return values.to(self.seen.device, non_blocking=self.seen.is_cuda)

    def count_batch(self, size: int) -> None:
        if torch.compiler.is_compiling():  # a changing Python number would recompile the step
            return
        self._samples_given += size
        if self._samples_given > MOST_PASSES_PER_EPOCH * max(self.num_samples, size):
            raise RuntimeError(
                f"DSS has been given its {self.num_samples:,} samples over {MOST_PASSES_PER_EPOCH} times since its "
                "last end_epoch(), and selects nothing until then. Call end_epoch() after each epoch."
            )

    def visit(self, rows: Tensor, relabelled: Tensor, counts: Tensor) -> None:
        """`relabelled` [B] marks labels that differ from the stored ones. Only rows with `counts` count."""
        before = self.seen.index_select(0, rows)
        self.revisits += torch.stack([before & counts, before & counts & relabelled]).sum(1)
        self.seen.index_copy_(0, rows, before | counts)

    def end_epoch(self, labels: Tensor, probs: Tensor) -> None:
        """Raises if the epoch shows a mistake."""
        now, last = torch.stack([self.seen, labels, top_class(probs)]).cpu(), self._last_epoch
        bad_values, (revisits, conflicts), given = self.bad_values.tolist(), self.revisits.tolist(), self._samples_given
        self._last_epoch = now
        self._start_epoch()
        for name, is_bad in zip(_BAD_VALUES, bad_values, strict=True):
            if is_bad:
                raise ValueError(f"In this epoch's batches, {self._rule(name)}")
        is_resumed = last is None and now[1].max() >= 0  # its batches may have come before it was saved
        if not (given or now[0].any() or is_resumed):
            raise RuntimeError(
                "end_epoch() came without a training batch since the last one. Call it once per epoch, and call loss() "
                "with gradients enabled: under no_grad it keeps nothing."
            )
        seen = now[1, now[0] > 0]
        # Chance would change this share of labels. Correcting some in mid-epoch changes far fewer.
        if conflicts >= _FEWEST_TO_JUDGE and conflicts > revisits * (1 - self._chance(seen, seen)) / 2:
            raise ValueError(
                f"In this epoch, {conflicts:,} of {revisits:,} repeated indices came with another label. Are they "
                f"positions in the batch? {_USE_FIXED_INDICES} For MixUp, call loss() once, with soft labels [B, K]."
            )
        if last is not None and (both := (now[0] > 0) & (last[0] > 0)).sum() >= _FEWEST_TO_JUDGE:
            (_, old_labels, old_classes), (_, new_labels, new_classes) = last[:, both], now[:, both]
            # Relabelling changes a sample's label, but not what the network sees in it.
            same_samples = self._related(old_labels, new_labels) or self._related(old_classes, new_classes)
            if not same_samples and not torch.equal(old_labels, new_labels):
                raise ValueError(
                    "The indices name other samples than in the last epoch: neither their labels nor their predictions "
                    f"match. Are they a running count over a shuffled loader? {_USE_FIXED_INDICES}"
                )

    def _start_epoch(self) -> None:
        self._samples_given = 0
        for counter in self.bad_values, self.seen, self.revisits:
            counter.zero_()

    def _rule(self, name: str) -> str:
        return _BAD_VALUES[name].format(last_sample=self.num_samples - 1, last_class=self.num_classes - 1)

    def _chance(self, first: Tensor, second: Tensor) -> float:
        """How often two lists of classes would agree if one were shuffled."""
        shares = [each.bincount(minlength=self.num_classes) / max(len(each), 1) for each in (first, second)]
        return float(shares[0] @ shares[1])

    def _related(self, first: Tensor, second: Tensor) -> bool:
        """Whether they agree more often than chance explains: by four deviations, or half of the way to always."""
        chance, agreement = self._chance(first, second), float((first == second).float().mean())
        deviation = (max(chance * (1 - chance), 0) / len(first)) ** 0.5
        return agreement > chance + min(4 * deviation, (1 - chance) / 2) + 1e-6
