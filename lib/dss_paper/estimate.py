"""Rough run times, for telling people what they are about to start. docs/speed.md gives the basis."""

from collections.abc import Iterable

from dss.config import Config
from dss_io.progress import duration

_H100_PASSES_PER_SECOND = 52_000  # PreActResNet-18 training passes over one image
_TWO_CORE_PASSES_PER_SECOND = 90
SIZES: dict[str, tuple[int, tuple[int, ...], int]] = {  # training samples, one's shape if all have it, and classes
    "cifar10": (50_000, (3, 32, 32), 10),
    "cifar100": (50_000, (3, 32, 32), 100),
    "digits10": (1_297, (1, 8, 8), 10),
    "digits100": (5_000, (1, 8, 16), 100),
    "clothing1m": (1_000_000, (), 14),
    "webvision": (65_944, (), 50),
}
# Billions of multiply-adds per image, at each backbone's own input size.
_PREACT_COST = 0.56
_COSTS = {"timm:resnet50.tv_in1k": 4.1, "timm:inception_resnet_v2": 13.2, "open_clip:ViT-B-16-quickgelu/openai": 17.6}


def samples(config: Config) -> int:
    """About how many are trained on."""
    whole = SIZES[config.dataset][0] if config.dataset in SIZES else len(config.dataset.source.train_labels)
    return round(min(config.train_size or whole, whole * config.imbalance**-0.4) * (1 - config.val_fraction))


def passes(config: Config) -> float:
    """A paper-profile run's work, in PreActResNet-18 training passes."""
    cost = _COSTS.get(config.backbone, _PREACT_COST) / _PREACT_COST
    return config.epochs * config.networks * config.passes_per_step * samples(config) * cost


def h100_seconds(configs: Iterable[Config]) -> float:
    """A warm-up that runs share is counted once."""
    configs = list(configs)
    warmups = {config.through_warmup(): passes(config) * config.warmup / config.epochs for config in configs}
    later = sum(passes(config) * (1 - config.warmup / config.epochs) for config in configs)
    return (later + sum(warmups.values())) / _H100_PASSES_PER_SECOND


def describe_time(configs: Iterable[Config]) -> str:
    gpu = h100_seconds(configs)
    cpu = gpu * _H100_PASSES_PER_SECOND / _TWO_CORE_PASSES_PER_SECOND
    return f"roughly {duration(gpu)} on one H100, {duration(cpu)} on two CPU cores"


def h100_time(configs: Iterable[Config]) -> str:
    return duration(h100_seconds(configs))
