"""Labels in the files' names, before their numbers: `cat.12.jpg`, `great_dane_7.jpg`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dss_audit.read import extras
from dss_audit.read.names import is_container, some, split_of, splits_among
from dss_audit.read.samples import Samples

PREFIX = "prefix"  # the value of label_column


def read_prefixes(root: Path, images: Sequence[str]) -> Samples:
    pictures, labels = [Path(image) for image in images], [_prefix(image) for image in images]
    parts = {folder: folder.relative_to(root).parts for folder in {each.parent for each in pictures}}
    named = splits_among({name for each in parts.values() for name in each})
    splits = [next((named[name] for name in parts[each.parent] if name in named), "train") for each in pictures]
    samples = Samples.of(path=list(images), picture=pictures, label=labels, split=splits)
    masks = extras.masks(images, labels)
    samples.skip({row: extras.MASK for row, image in enumerate(images) if image in masks})
    samples.origin = "the start of their names"
    return samples


def advice(images: Sequence[str]) -> list[str]:
    """Only advice, since cameras and scripts give prefixes too."""
    sizes = Counter(filter(None, map(_prefix, images)))
    if len(sizes) < 2 or sizes.total() < 3 * len(sizes):
        return []
    return [f"If the files' names start with their classes ({some(sizes, 3)}), say label_column={PREFIX!r}."]


def _prefix(image: str) -> str:
    prefix = re.sub(r"[\W_]*\d+\)?$", "", Path(image).stem)
    return "" if is_container(prefix) or split_of(prefix) else prefix
