"""Batches from image files, for data sets that do not fit the device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import joblib
import numpy as np
import torch
from torch import Tensor

from dss_io.augment import Augmentation, View
from dss_io.crops import DRAWS, Crop
from dss_io.decode import UnreadableImage, decode
from dss_io.progress import progress_bar

# Per view. A chunk is augmented at once, so its size decides the random draws: changing it changes results.
_GPU_CHUNK_BYTES = 64 * 2**20  # few kernel launches per image
_CPU_CHUNK_BYTES = 4 * 2**20  # small enough to be reused, not mapped afresh
_IMAGES_PER_TASK = 8
_MOST_THREADS = 16


@dataclass(frozen=True, eq=False)
class Streamed:
    """Threads decode each file once and cut a crop per view; the device flips and augments them.

    Host memory holds two chunks, the one in use and the next, however many files there are. Threads need neither
    shared memory nor a fork, and they draw no random numbers, so their count and timing change nothing.
    """

    paths: Sequence[str | Path]
    device: torch.device
    crop: Crop = field(default_factory=Crop)
    augmentation: Augmentation = field(default_factory=lambda: Augmentation(pad=0, policy="imagenet"))
    threads: int | None = None  # by default one per core
    rows: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.crop.size, self.crop.size

    def take(self, indices: np.ndarray) -> "Streamed":
        return replace(self, rows=self._rows(indices))

    def batches(
        self, indices: np.ndarray, batch_size: int, views: Sequence[View], rng: np.random.Generator
    ) -> Iterator[Sequence[Tensor]]:
        chunk_bytes = _CPU_CHUNK_BYTES if self.device.type == "cpu" else _GPU_CHUNK_BYTES
        chunk_size = batch_size * max(1, chunk_bytes // (batch_size * 3 * self.crop.size**2))
        # Some of torchvision's operations wait for their stream, so they get one that holds no training steps.
        side = torch.cuda.Stream(self.device, priority=-2) if self.device.type == "cuda" else None
        for crops in self.crops(indices, chunk_size, views, rng):
            with nullcontext() if side is None else torch.cuda.stream(side):
                on_device = crops.to(self.device, non_blocking=side is not None).permute(0, 1, 4, 2, 3)
                made = [self.augmentation.view(chunk, kind, rng) for chunk, kind in zip(on_device, views, strict=True)]
            if side is not None:
                (user := torch.cuda.current_stream(self.device)).wait_stream(side)
                for view in made:
                    view.record_stream(user)
            yield from zip(*(view.split(batch_size) for view in made), strict=True)

    def crops(
        self, indices: np.ndarray, chunk_size: int, views: Sequence[View], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        """The host's share of the work: chunks of uint8 [views, N, H, W, 3], each decoded while the last is in use."""
        rows, size = self._rows(indices), self.crop.size
        pool = _decode_pool(self.threads)

        def fill(pixels: np.ndarray, part: np.ndarray, draws: np.ndarray) -> None:
            for place, row in enumerate(part):
                chosen = [None if kind == "plain" else draws[view, place] for view, kind in enumerate(views)]
                for view, cut in enumerate(self.crop.cut(decode(self.paths[row], self.crop.resize), chosen)):
                    pixels[view, place] = cut

        def start(first: int) -> tuple[Tensor, list[Future[None]]]:
            part = rows[first : first + chunk_size]
            shape = len(views), len(part)
            chunk = torch.empty(*shape, size, size, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
            pixels, draws = chunk.numpy(), rng.random((*shape, DRAWS))
            spans = (slice(at, at + _IMAGES_PER_TASK) for at in range(0, len(part), _IMAGES_PER_TASK))
            return chunk, [pool.submit(fill, pixels[:, span], part[span], draws[:, span]) for span in spans]

        try:
            upcoming = start(0)
            for first in range(0, len(rows), chunk_size):
                chunk, tasks = upcoming
                upcoming = start(first + chunk_size)
                for task in tasks:
                    task.result()
                if self.device.type == "cpu":  # torch's threads stall each other if one must share its core
                    wait(upcoming[1])
                yield chunk
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _rows(self, indices: np.ndarray) -> np.ndarray:
        return indices if self.rows is None else self.rows[indices]


def check_images(paths: Sequence[str]) -> None:
    """Decode every file, so that a missing or damaged one is named now and not hours into a run."""

    def faults(part: Sequence[str]) -> list[str]:
        found = []
        for path in part:
            try:
                decode(path, min_side=1)
            except UnreadableImage as error:
                found.append(str(error))
        return found

    parts = [paths[first : first + 256] for first in range(0, len(paths), 256)]
    pool, unreadable = _decode_pool(), []
    try:
        with progress_bar(len(paths), "Checking images", "image") as bar:
            for part, found in zip(parts, pool.map(faults, parts), strict=True):
                unreadable += found
                bar.update(len(part))
    finally:
        pool.shutdown(cancel_futures=True)
    if unreadable:
        listed = "\n".join(unreadable[:10] + ["..."] * (len(unreadable) > 10))
        raise ValueError(f"{len(unreadable):,} of {len(paths):,} images are missing or damaged:\n{listed}")


def _decode_pool(threads: int | None = None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads or min(joblib.cpu_count(), _MOST_THREADS), "dss-decode")
