"""The time, memory and disk that some work will need on this machine: counting it, saying it, and refusing it."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from dss_io.devices import SHARE_OF_PEAK, describe_device, peak_flops
from dss_io.progress import duration

PYTHON_BYTES = 1.2e9  # with torch and a small data set


def forward_flops(network: nn.Module, shape: tuple[int, ...]) -> int:
    """Of one sample. The network is left in evaluation mode."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, *shape))
    return counter.get_total_flops()


def arithmetic_seconds(flops: float, device: torch.device) -> float:
    return flops / (SHARE_OF_PEAK[device.type] * peak_flops(device))


def total_memory(gpu: torch.device | None = None) -> int:
    return torch.cuda.get_device_properties(gpu).total_memory if gpu else psutil.virtual_memory().total


@dataclass(frozen=True)
class Needs:
    """In seconds and bytes. The spare amounts are counted, but their lack is no reason to refuse."""

    device: torch.device
    seconds: float
    memory: float
    disk: float
    spare_memory: float = 0
    spare_disk: float = 0
    in_gpu_memory: bool = False

    def plan(self, folder: Path, parameter: str, runs: int = 0, advice: str = "") -> str:
        """What to tell the user. Raises if the memory is too small, with `advice`, or the disk of `folder` is.

        `parameter` is what the user names that folder by. With a number of `runs`, the memory is that of one.
        """
        total = total_memory(self.device if self.in_gpu_memory else None)
        subject = f"{runs} run{'s' * (runs > 1)} on" if runs else "On"
        memory = f"{min(self.memory + self.spare_memory, total) / 1e9:.1f} GB of {'GPU ' * self.in_gpu_memory}memory"
        said = (
            f"{subject} {describe_device(self.device)}: roughly {duration(self.seconds)}, "
            f"{memory}{' for a run' * (runs > 1)}, and {max(self.disk + self.spare_disk, 1e7) / 1e9:.2f} GB of disk."
        )
        if self.memory > total:
            short = f"It needs at least {self.memory / 1e9:.1f} GB, and there are {total / 1e9:.1f}."
            raise MemoryError(f"{said} {short} {advice}".strip())
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        if self.disk > (free := shutil.disk_usage(existing).free):
            raise OSError(f"{said} Only {free / 1e9:.2f} GB are free in {existing}: make room, or change {parameter}.")
        return said
