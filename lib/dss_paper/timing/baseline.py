"""The paper's training as a competent person would write it in plain PyTorch, with nothing wasted.

A DataLoader with 8 workers, PIL transforms per image, autocast and cuDNN autotuning. It makes only the views that
it uses, keeps its statistics on the device and waits for the device once per epoch. It shares the network and the
method's maths with the library, so that a timing compares the two ways of feeding and running them.
Frozen features need no DataLoader: their batches are sliced from one tensor, and their noise comes from `randn_like`.
"""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from dss.backbones.build import build_network
from dss.config import Config
from dss.data.split import Split, Splits
from dss.method.losses import contrastive_loss, mixup, pseudo_labels
from dss.train.learner import learning_rate
from dss.train.selection import build_dss
from dss_io.seeding import derive, seeded_torch

Transform = Callable[[Image.Image], Tensor]
WORKERS = min(8, os.cpu_count() or 1)  # more workers than cores would only slow it


@dataclass(frozen=True)
class Transforms:
    """PIL image -> uint8 [C, H, W]. The network normalises."""

    plain: Transform
    weak: Transform
    strong: Transform


def cifar_transforms() -> Transforms:
    weak = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    policy, to_tensor = transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10), transforms.PILToTensor()
    return Transforms(to_tensor, transforms.Compose([*weak, to_tensor]), transforms.Compose([*weak, policy, to_tensor]))


def _samples(split: Split) -> Tensor:
    batches = split.inputs.batches(np.arange(len(split)), 1000, ["plain"], np.random.default_rng(0))
    return torch.cat([samples for (samples,) in batches])


class FeatureBatches:
    """The indices, then a view for each deviation. Without noise they come in order, for testing."""

    def __init__(self, split: Split, batch_size: int, deviations: Sequence[float] = ()) -> None:
        self.features, self.batch_size, self.deviations = _samples(split), batch_size, deviations

    def __iter__(self) -> Iterator[list[Tensor]]:
        for indices in (torch.randperm if self.deviations else torch.arange)(len(self.features)).split(self.batch_size):
            batch = self.features[indices]
            yield [indices, *([batch + each * torch.randn_like(batch) for each in self.deviations] or [batch])]


class ArrayImages(Dataset[Image.Image]):
    """A split's pixels in host memory, handed out as torchvision's CIFAR10 does."""

    def __init__(self, split: Split) -> None:
        self.pixels = _samples(split).cpu().permute(0, 2, 3, 1).contiguous().numpy()

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])


class Views(Dataset[tuple[Any, ...]]):
    """A sample's index, then each view of one decode."""

    def __init__(self, images: Any, views: Sequence[Transform]) -> None:
        self.images, self.views = images, views

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image = self.images[index]
        return index, *(view(image) for view in self.views)


def loader(images: Any, views: Sequence[Transform], batch_size: int, device: torch.device, **order: Any) -> DataLoader:
    # Or each worker would import torch anew, and those seconds would count against the baseline.
    multiprocessing.set_forkserver_preload(["dss_paper.timing.measure"])
    pinned = device.type == "cuda"
    dataset = Views(images, views)
    return DataLoader(dataset, batch_size, num_workers=WORKERS, persistent_workers=True, pin_memory=pinned, **order)


class Baseline:
    """`images` maps a split to a Dataset of its PIL images."""

    def __init__(
        self,
        config: Config,
        benchmark: Splits,
        device: torch.device,
        images: Callable[[Split], Any] = ArrayImages,
        views: Transforms | None = None,
    ) -> None:
        self.config, self.device, self.epoch = config, device, 0
        views = views or cifar_transforms()
        torch.backends.cudnn.benchmark = True
        self.networks = []
        for number in range(config.networks):
            with seeded_torch(derive(config.seed, "weights", number)):
                shape, classes = benchmark.train.inputs.shape, len(benchmark.classes)
                self.networks.append(build_network(config, shape, classes, benchmark.statistics).to(device))
            self.networks[-1].layout = torch.contiguous_format  # PyTorch's default
        self.selections = [build_dss(config, benchmark).to(device) for _ in self.networks]
        self.optimizers = [
            torch.optim.SGD(network.parameters(), config.lr, config.momentum, weight_decay=config.weight_decay)
            for network in self.networks
        ]
        self.scalers = [torch.amp.GradScaler(device.type, enabled=device.type == "cuda") for _ in self.networks]
        self.labels = torch.as_tensor(benchmark.train.labels, device=device)
        size, count = config.batch_size, 1 + (config.consistency_weight > 0)
        self.train_loader: Any
        self.held_out: list[tuple[Any, Tensor]] = []
        if config.features:
            self.train_loader = FeatureBatches(benchmark.train, size, [config.weak_noise, config.strong_noise][:count])
        else:
            train, used = images(benchmark.train), [views.weak, views.strong][:count]
            self.train_loader = loader(train, used, size, device, shuffle=True, drop_last=len(train) % size == 1)
            self.unselected: list[int] = []  # refilled each epoch, so that the loader's workers can stay
            self.pair_loader = loader(train, [views.strong] * 2, size // 2, device, sampler=self.unselected)
        for split in benchmark.held_out.values():
            batches = (
                FeatureBatches(split, 4 * size)
                if config.features
                else loader(images(split), [views.plain], 4 * size, device)
            )
            self.held_out.append((batches, torch.as_tensor(split.labels, device=device)))

    def train_epoch(self) -> list[float]:
        """One epoch of each network, selection and evaluation. Returns each held-out split's accuracy."""
        for number in range(self.config.networks):
            self._train(number)
        for selection in self.selections:
            selection.end_epoch()
        if self.config.networks == 2 and self.config.cross_selection:
            self.selections[0].swap_masks(self.selections[1])
        self.epoch += 1
        return [self._accuracy(batches, labels) for batches, labels in self.held_out]

    def _train(self, number: int) -> None:
        config, network, selection = self.config, self.networks[number].train(), self.selections[number]
        optimizer, scaler = self.optimizers[number], self.scalers[number]
        optimizer.param_groups[0]["lr"] = learning_rate(config, self.epoch)
        rng = derive(config.seed, "mixup", number, self.epoch)
        for batch, pair in zip(self.train_loader, self._pairs(number), strict=False):
            indices, weak, *strong = self._on_device(batch)
            with self._autocast():
                loss = selection.loss(network(weak), self.labels[indices], indices)
                if strong:
                    share = torch.tensor(rng.beta(config.mixup_beta, config.mixup_beta, len(weak)), dtype=torch.float32)
                    eligible = selection.selected[indices] if config.consistency_selected_only else None
                    targets = pseudo_labels(selection.probs[indices], config.sharpen)
                    mixed, targets = mixup(strong[0], targets, self._on_device([share])[0], eligible)
                    loss = loss + config.consistency_weight * F.cross_entropy(network(mixed).float(), targets)
                if pair:
                    projections = network.projector(network.features(torch.cat(self._on_device(pair[1:])))).float()
                    contrast = contrastive_loss(projections, config.contrastive_temperature)
                    loss = loss + config.contrastive_weight * contrast
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    def _pairs(self, number: int) -> Iterator[Any]:
        pool = np.flatnonzero(~self.selections[number].selected.cpu().numpy())
        if not self.config.contrastive_weight or not len(pool):
            return itertools.repeat(None)
        rng = derive(self.config.seed, "contrastive", number, self.epoch)
        self.unselected[:] = np.resize(rng.permutation(pool), len(self.train_loader) * (self.config.batch_size // 2))
        return iter(self.pair_loader)

    @torch.no_grad()
    def _accuracy(self, batches: DataLoader, labels: Tensor) -> float:
        networks, hits = [network.eval() for network in self.networks], torch.zeros((), device=self.device)
        for indices, images in map(self._on_device, batches):
            with self._autocast():
                logits = torch.stack([network(images) for network in networks]).sum(0)
            hits += (logits.argmax(1) == labels[indices]).sum()
        return 100 * hits.item() / len(labels)

    def _on_device(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensor.to(self.device, non_blocking=True) for tensor in tensors]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=self.device.type == "cuda")
