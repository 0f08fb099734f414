"""Time and peak memory of `fit` in fresh processes: python -m dss.speed.own_scale [images|photos|NxK ...]."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from dss_audit.pipeline import fit
from dss_io.files import folder_or_default
from dss_io.noise import symmetric
from dss_io.sets.cifar import read_cifar, read_human_labels

_IMAGES, _DIMENSIONS = 5000, 384
_PHOTOS, _PHOTO_SIZE = 300, (4000, 3000)


def fit_list(folder: Path) -> str:
    return _with_usage(fit(folder / "labels.csv", out=folder / "out", cache_dir=folder / "cache").summary)


def fit_features(folder: Path, count: int, num_classes: int) -> str:
    """Overlapping Gaussian classes, with a fifth of the labels flipped."""
    rng = np.random.default_rng(1)
    true = np.arange(count) % num_classes
    features = rng.standard_normal((count, _DIMENSIONS), np.float32)
    features += 0.3 * rng.standard_normal((num_classes, _DIMENSIONS), np.float32)[true]
    given = symmetric(true, num_classes, 0.2, rng)
    flagged, wrong = fit(features, given, out=folder).issues.is_issue.sort_index(), given != true
    return _with_usage(f"F1 {2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()):.3f}.")


def time_images(folder: Path, data_dir: Path, are_large: bool) -> None:
    """CIFAR-10 files with the worst human labels, then again with the true ones. Large ones are grainy JPEGs."""
    cifar, (count, suffix) = read_cifar("cifar10", data_dir), (_PHOTOS, "jpg") if are_large else (_IMAGES, "png")
    grain = Image.effect_noise(_PHOTO_SIZE, 40).convert("RGB")
    for row, pixels in enumerate(cifar.train_images[-count:]):
        image = Image.fromarray(pixels.transpose(1, 2, 0))
        image = Image.blend(image.resize(_PHOTO_SIZE), grain, 0.15) if are_large else image
        image.save(folder / f"{row}.{suffix}", quality=90)
    worst = read_human_labels("cifar10", "worst", data_dir, cifar.train_labels)
    for name, labels in {f"{count} {suffix} files": worst, "rerun, corrected": cifar.train_labels}.items():
        lines = [f"{row}.{suffix},{cifar.classes[label]}\n" for row, label in enumerate(labels[-count:])]
        (folder / "labels.csv").write_text("path,label\n" + "".join(lines))
        _measure(name, fit_list, folder)


def _measure(name: str, job: Callable[..., str], *arguments: object) -> None:
    start = time.perf_counter()
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        outcome = process.submit(job, *arguments).result()
    print(f"{name}: {time.perf_counter() - start:.0f} s, {outcome}", flush=True)


def _with_usage(outcome: str) -> str:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {peak / 1e9:.1f} GB. {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["images", "photos", "20000x100", "200000x100", "50000x1000"])
    parser.add_argument("--data-dir", help="where CIFAR-10 is, or gets downloaded to")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            if job in ("images", "photos"):
                time_images(Path(folder), folder_or_default(arguments.data_dir, "data"), job == "photos")
            else:
                _measure(job, fit_features, Path(folder), *map(int, job.split("x")))
