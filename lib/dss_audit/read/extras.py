"""Files that come with a download and are no samples: the same folder unpacked again, and masks."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path

from PIL import Image

from dss_audit.read.names import is_container
from dss_io.decode import UnreadableImage, decode
from dss_io.folders import has_image_name

REPEAT = "it is in a second copy of its folder"
MASK = "it is the mask of another image"
_SAMPLED = 9
_MASK = "(masks?|trimaps?|segmentations?)"
_MASK_FOLDER = re.compile(_MASK, re.IGNORECASE)
_MASK_ENDING = re.compile(rf"[_-]{_MASK}(_\d+)?$", re.IGNORECASE)


def repeats(paths: Iterable[str]) -> set[str]:
    """Equal files whose folders differ only in case or in a doubled name: `xray/train` and `xray/xray/Train`."""

    @cache
    def plain(folder: str) -> tuple[str, ...]:
        return tuple(name for name, _ in groupby(Path(folder.casefold()).parts))

    first: dict[tuple[tuple[str, ...], str], str] = {}
    originals, sizes = {}, Counter[str]()
    for path in sorted(paths, key=len):
        folder, name = os.path.split(path)
        sizes[folder] += has_image_name(name)
        with suppress(OSError):  # reported with the rest, when all are decoded
            if (kept := first.setdefault((plain(folder), name), path)) != path and filecmp.cmp(kept, path, False):
                originals[path] = kept.rpartition(os.sep)[0], folder
    # A few equal files make no copy: the classes `A` and `a` may share one, and `cat/cat` some of `cat`'s loose ones.
    shared = Counter(pair for path, pair in originals.items() if has_image_name(path))
    return {path for path, pair in originals.items() if shared[pair] >= 0.75 * max(map(sizes.__getitem__, pair))}


def masks(images: Sequence[str], labels: Sequence[str]) -> set[str]:
    """`a_mask.png` beside `a.png`, and `masks/a.png` with `images/a.png` in one class, if they look like masks."""
    rows = [(*os.path.split(image.rsplit(".", 1)[0]), label) for image, label in zip(images, labels, strict=True)]
    names = {folder: Path(folder).name for folder in {row[0] for row in rows}}
    containers = {folder for folder, name in names.items() if is_container(name)}
    known, originals = set(rows), {(stem, label) for folder, stem, label in rows if folder in containers}
    found = set()
    for image, (folder, stem, label) in zip(images, rows, strict=True):
        bare = _MASK_ENDING.sub("", stem)
        is_apart = (bare, label) in originals and _MASK_FOLDER.fullmatch(names[folder])
        if is_apart or (bare != stem and (folder, bare, label) in known):
            found.add(image)
    sample = sorted(found)[:: len(found) // _SAMPLED + 1]
    return found if 2 * sum(map(_has_few_colours, sample)) > len(sample) else set()


def _has_few_colours(path: str) -> bool:
    """Unlike a photograph of someone who wears a mask."""
    try:
        pixels = decode(path).resize((32, 32), Image.Resampling.NEAREST)
    except UnreadableImage:
        return True  # skipped either way
    counts = sorted(count for count, _ in pixels.getcolors(32 * 32) or ())
    return sum(counts[-16:]) > 0.8 * sum(counts)
