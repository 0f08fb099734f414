"""What timing some cases will need on this machine."""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from dss_paper.preflight import training_needs
from dss_paper.timing.cases import Case

_BOTH_SIDES = 2.5  # times ours: the baseline is the slower
_START_UP_SECONDS = 15  # of a case's processes
_SECONDS_PER_FILE = {"Input": 0.004, "Own data": 0.1}  # for the cases that train no config, on a few cores
_BASELINE_BYTES = 2e9  # beyond ours, on a CPU
_CIFAR_BYTES, _FILE_BYTES = 5e8, 2e4


def plan(chosen: list[Case], device: torch.device) -> str:
    """Raises if the memory or the temporary folder is too small."""
    trained = [config for case in chosen if case.name not in _SECONDS_PER_FILE for config in case.configs]
    files = [(case, c.train_size or 0) for case in chosen for c in case.configs if c.dataset == "clothing1m"]
    ours = training_needs(trained, device)
    seconds = _BOTH_SIDES * ours.seconds + _START_UP_SECONDS * len(chosen)
    seconds += sum(count * _SECONDS_PER_FILE.get(case.name, 0) for case, count in files)
    disk = ours.disk + _CIFAR_BYTES + _FILE_BYTES * max((count for _, count in files), default=0)
    spare = ours.spare_memory + _BASELINE_BYTES * (device.type == "cpu")
    return replace(ours, seconds=seconds, disk=disk, spare_memory=spare).plan(Path(tempfile.gettempdir()), "TMPDIR")
