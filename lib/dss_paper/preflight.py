"""Before a notebook trains: what its runs will need on this machine, and whether it has that."""

import functools
import glob
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from dss import Config
from dss.backbones.build import build_network
from dss.config import PIXELS
from dss.grid.memory import estimate_memory
from dss_io.custom import Custom
from dss_io.devices import choose_device
from dss_io.embedding import default_cache_dir
from dss_io.models import input_size
from dss_io.needs import PYTHON_BYTES, Needs, arithmetic_seconds, forward_flops, total_memory
from dss_io.progress import say
from dss_paper.estimate import SIZES, samples

_LONGEST_UNASKED_SECONDS = 12 * 3600
_FEATURES = 384  # the laptop profile's
_STEP_SECONDS = {"cpu": 1e-3, "cuda": 1e-4, "mps": 2e-3}  # besides its arithmetic


def preflight(configs: Sequence[Config], device_name: str | None, home: Path, keep: bool) -> str:
    """What to tell the user. Raises if the runs cannot fit, or would take days on a CPU that was not asked for."""
    device = choose_device(device_name)
    needs = training_needs(configs, device, keep)
    embedding = sum(_feature_seconds(config, device) for config in {each.dataset: each for each in configs}.values())
    seconds = needs.seconds + embedding
    plan = replace(needs, seconds=seconds).plan(home, "results_dir", len(configs))
    if device.type == "cpu" and str(device_name).lower() != "cpu" and seconds > _LONGEST_UNASKED_SECONDS:
        raise RuntimeError(
            f"{plan} No GPU was found. The laptop profile tests the paper on a CPU in minutes: -p profile laptop. "
            "To train this all the same, add -p device cpu."
        )
    return plan


def announce(configs: Sequence[Config]) -> None:
    """For a walkthrough, whose runs train on the CPU and go to a temporary folder."""
    say(training_needs(configs, torch.device("cpu")).plan(Path(tempfile.gettempdir()), "TMPDIR", len(configs)))


def training_needs(configs: Sequence[Config], device: torch.device, keep: bool = True) -> Needs:
    """Once any features exist. The memory is that of the largest run."""
    needs, is_gpu = [_bytes(config, device) for config in configs], device.type == "cuda"
    working = max((sum(need.values()) - need["history"] for need in needs), default=0) + PYTHON_BYTES
    history = max((need["history"] for need in needs), default=0)
    # A checkpoint holds the history, and what the device has no room for is on the disk once more.
    disk = max((need["weights"] + need["statistics"] for need in needs), default=0) + history
    disk += max(0, history + working - total_memory(device if is_gpu else None))
    disk += keep * sum(need["weights"] / 3 + need["statistics"] / 10 for need in needs)
    seconds = sum(_seconds(config, device) for config in configs)
    return Needs(device, seconds, working, disk, spare_memory=history, in_gpu_memory=is_gpu)


def _shape(config: Config) -> tuple[tuple[int, ...], int]:
    """Of a sample, and the number of classes, with no data set at hand."""
    if isinstance(config.dataset, Custom):
        shape, classes = config.dataset.source.train_images.shape[1:], len(config.dataset.source.classes)
    else:
        _, shape, classes = SIZES[config.dataset]
    if config.features and len(shape) != 1:
        return (_FEATURES,), classes
    side = config.image_size or (input_size(config.backbone) if ":" in config.backbone else 64)
    return shape or (3, side, side), classes


def _bytes(config: Config, device: torch.device) -> dict[str, float]:
    shape, classes = _shape(config)
    need = {use: gib * 2**30 for use, gib in estimate_memory(config, samples(config), classes, shape).items()}
    if device.type == "cpu":  # in float32, one network at a time, and a transformer's batch in slices
        sliced = 4 / config.batch_size if config.trained_layers == "blocks" else 1
        need |= {"activations": need["activations"] * 2 * sliced / config.networks, "short batch": 0}
    return need


def _seconds(config: Config, device: torch.device) -> float:
    network_alone = config.without("seed", "pretrained", "weights").through_warmup()
    passes = config.epochs * config.networks * config.passes_per_step
    arithmetic = arithmetic_seconds(3 * samples(config) * _flops(network_alone), device)  # forward and backward
    steps = math.ceil(samples(config) / config.batch_size)
    return passes * (
        arithmetic + steps * _STEP_SECONDS[device.type] / torch.get_num_threads() ** (device.type == "cpu")
    )


def _feature_seconds(config: Config, device: torch.device) -> float:
    if config.features in (None, PIXELS) or any(default_cache_dir().glob(f"{glob.escape(config.dataset)}-*.npz")):
        return 0
    whole = Config(dataset=config.dataset, backbone=config.features, image_size=config.image_size, val_fraction=0)
    images = 1.2 * samples(whole)  # with the test images
    return arithmetic_seconds(images * _flops(whole.without("dataset")), device)


@functools.lru_cache(64)
def _flops(config: Config) -> float:
    shape, classes = _shape(config)
    with torch.random.fork_rng([]):
        return forward_flops(build_network(config, shape, classes, ((0.5,), (0.5,))), shape)
