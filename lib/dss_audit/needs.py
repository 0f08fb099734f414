"""What a fit will need on this machine, said before the work starts."""

from pathlib import Path

import torch

from dss.backbones.network import Encoder
from dss_audit.judge.kernel import MOST_CELLS, MOST_LANDMARKS
from dss_audit.judge.training import HISTORY_BYTES
from dss_audit.read.samples import Samples
from dss_io.needs import PYTHON_BYTES, Needs, arithmetic_seconds, forward_flops

_PAGE_BYTES = 3e7  # at most
_JUDGING_FLOPS_PER_SECOND = 1e10  # counting only the heads' products
_SECONDS_PER_SAMPLE = 3e-4  # for its neighbours and the kernel


def plan(samples: Samples, encoder: Encoder, epochs: int, tuned_epochs: int, device: torch.device, out: Path) -> str:
    """Roughly, and with nothing in the cache. Raises if the memory or the disk is too small."""
    count, width, cells = len(samples.table), encoder.num_features, len(samples.train) * len(samples.classes)
    seconds = 16 * epochs * cells * width / _JUDGING_FLOPS_PER_SECOND + count * _SECONDS_PER_SAMPLE
    if weights := sum(each.nbytes for each in encoder.module.parameters()):
        flops = forward_flops(encoder.module, (3, encoder.size or 0, encoder.size or 0))
        seconds += arithmetic_seconds(count * (1 + 3 * tuned_epochs) * flops, device)
    history = 4 * cells * epochs
    memory = PYTHON_BYTES + 2 * weights + 12 * count * width + 24 * cells + min(history, HISTORY_BYTES)
    memory += 4 * min(count * MOST_LANDMARKS, MOST_CELLS)
    needs = Needs(device, seconds, memory, weights + max(0, history - HISTORY_BYTES), spare_disk=_PAGE_BYTES)
    return needs.plan(out, "out", advice="Check the data in parts.")
