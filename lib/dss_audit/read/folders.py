"""Class folders, with train, val and test above or below them, or without."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from dss_audit.read import copies, extras
from dss_audit.read.labels import is_unlabelled
from dss_audit.read.names import is_container, is_for_predictions, is_shard, letters, some, split_of, splits_among
from dss_audit.read.samples import Samples

LEVELS = ("folder", "subfolder")  # values of label_column that say where the classes are
NO_CLASS = "it is not in a class folder"
ADVICE = (
    "Give the folder that holds the class folders, or a table of labels with image_root. "
    "If these are the classes, say so with label_column='folder'."
)

_Parts = tuple[str, ...]
_Layout = dict[str, tuple[str, _Parts]]  # a folder -> its split, and its path from the class on


def read_class_folders(root: Path, images: Sequence[str], level: str | None) -> Samples:
    """Without a `level`, folders that are unlikely to be classes are refused."""
    folder_of = [image.rpartition(os.sep)[0] for image in images]
    parts = _unwrapped({folder: Path(folder).relative_to(root).parts for folder in dict.fromkeys(folder_of)})
    aside = {} if level else _for_predictions(parts)
    parts = _unwrapped({folder: each for folder, each in parts.items() if folder not in aside})
    layout, notices = _by_split(root, parts, is_sure=level is not None)
    notices += [
        f"{name!r} seems to be for predictions. If it is a class, say label_column='folder'."
        for name in dict.fromkeys(aside.values())
    ]
    if level == "subfolder":
        layout = {folder: (split, rest[1:]) for folder, (split, rest) in layout.items()}
    layout = {folder: (split, rest) for folder, (split, rest) in layout.items() if rest}
    rows = [(image, *layout[folder]) for image, folder in zip(images, folder_of, strict=True) if folder in layout]
    masks = extras.masks([image for image, _, _ in rows], [rest[0] for _, _, rest in rows])
    rows = [row for row in rows if row[0] not in masks]
    if level is None:
        _refuse_false_classes(root, list(dict.fromkeys(rest for _, split, rest in rows if split == "train")))
        training = [(rest, image) for image, split, rest in rows if split == "train" and not is_unlabelled(rest[0])]
        if copied := copies.copied_classes(training):
            raise ValueError(f"In {root}, the images of {some(copied)} are copies of another folder's. {ADVICE}")
        notices += _finer_classes([rest for rest, _ in training])
    samples = Samples.of(
        path=[image for image, _, _ in rows],
        picture=[Path(image) for image, _, _ in rows],
        label=[rest[0] for _, _, rest in rows],
        split=[split for _, split, _ in rows],
    )
    samples.skipped += [
        (image, NO_CLASS) for image, folder in zip(images, folder_of, strict=True) if folder not in layout
    ]
    samples.skipped += [(image, extras.MASK) for image in sorted(masks)]
    samples.notices, samples.origin = notices, "their folders"
    return samples


def _for_predictions(folders: dict[str, _Parts]) -> dict[str, str]:
    """Those in a folder such as `pred`, where a class would be, with its name. One with splits is a data set."""
    inner = {folder: list(dropwhile(split_of, parts)) for folder, parts in folders.items()}
    return {
        folder: parts[0]
        for folder, parts in inner.items()
        if parts and is_for_predictions(parts[0]) and not any(map(split_of, parts))
    }


def _unwrapped(folders: dict[str, _Parts], classes: frozenset[str] = frozenset()) -> dict[str, _Parts]:
    """Without the folders that only wrap the rest, as unpacking leaves them."""
    while len(tops := {parts[0] for parts in folders.values() if parts}) == 1 and not tops & classes:
        top = tops.pop()
        if not (
            any(len(parts) > 1 for parts in folders.values()) or is_container(top) or split_of(top) or top == "unknown"
        ):
            break
        folders = {folder: parts[1:] for folder, parts in folders.items()}
    return folders


def _by_split(root: Path, folders: dict[str, _Parts], is_sure: bool) -> tuple[_Layout, list[str]]:
    tops = {parts[0] for parts in folders.values() if parts}
    named = splits_among(tops)
    nested = {parts[0] for parts in folders.values() if len(parts) > 1}
    flat, notices = sorted(set(named) - nested), []
    if not any(named.get(top) == "train" for top in nested):
        if not is_sure and flat and (set(flat) == tops or (len(flat) > 1 and "train" in map(named.get, flat))):
            raise ValueError(f"{root} has the splits {some(flat)}, but no class folders in them. {ADVICE}")
        # Trains are a class as well as a split, and so is what is valid.
        classes = [top for top in flat if is_sure or top.lower() in ("train", "valid")]
        notices += [f"{top} holds images and no class folders, so it is taken as a class." for top in classes]
        named = {top: split for top, split in named.items() if top not in classes}
        named |= dict.fromkeys(tops - set(named), "")

    groups = defaultdict[str, dict[str, _Parts]](dict)
    for folder, parts in folders.items():
        if parts:
            top = parts[0] if named.get(parts[0]) != "" else ""
            groups[top][folder] = parts[1:] if top else parts
    layout = _splits_below_classes(groups.pop("", {}))
    for top in sorted(groups, key=lambda top: named.get(top) != "train"):
        known = frozenset(rest[0] for split, rest in layout.values() if rest and split == "train")
        inside = _unwrapped(groups[top], known)
        if top not in known and set(inside.values()) == {(top,)}:  # a wrapper of images without labels
            inside = dict.fromkeys(inside, ())
        if top in named:
            layout |= {folder: (named[top], rest) for folder, rest in inside.items()}
        elif not is_unlabelled(top) and (
            len(set(named.values())) < 2 or any(known & set(rest) for rest in inside.values())
        ):
            raise ValueError(
                f"{root} has a training split, and also images in {top!r}, which is not train, val or test. "
                "Move that folder, or list the images in a table."
            )
    return layout, notices


def _splits_below_classes(folders: dict[str, _Parts]) -> _Layout:
    """cat/train/a.jpg and cat/test/b.jpg."""
    named = splits_among({parts[1] for parts in folders.values() if len(parts) > 1})
    holders = {parts[0] for parts in folders.values() if len(parts) > 1 and parts[1] in named}
    if len(holders) < 2 or set(named.values()) <= {"train"}:
        named = {}
    return {
        folder: (named[parts[1]], (parts[0], *parts[2:])) if parts[1:] and parts[1] in named else ("train", parts)
        for folder, parts in folders.items()
    }


def _refuse_false_classes(root: Path, folders: Sequence[_Parts]) -> None:
    inside = defaultdict[str, set[str]](set)
    for parts in folders:
        if not is_unlabelled(parts[0]):
            inside[parts[0]].update(parts[1:])
    with_own_images = {parts[0] for parts in folders if len(parts) == 1}
    if len(inside) > 1 and all(map(split_of, inside)):
        raise ValueError(f"In {root}, the training images are split again, into {some(inside)}. {ADVICE}")
    for name, below in inside.items():
        if len(inside) > 1 and {"train"} < set(splits_among(below).values()):
            raise ValueError(f"In {root}, the folder {name!r} has its own splits. {ADVICE}")
        if len(again := (below & inside.keys()) - {name}) > (name in with_own_images):
            raise ValueError(
                f"In {root}, the folder {name!r} holds the classes {some(sorted(again))} again. Move it. {ADVICE}"
            )
    below_all = Counter(name for below in inside.values() for name in below)
    shared = sorted(name for name, count in below_all.items() if count == len(inside) > 1)
    or_below = f" If {some(shared, 3)} are, say label_column='subfolder'." if shared else ""
    shards = Counter(letters(name[:-1]) for name in inside if is_shard(name))
    parts_of_one = [
        name for name in inside if is_container(name) or (is_shard(name) and shards[letters(name[:-1])] > 1)
    ]
    if parts_of_one and len(inside) > 1 and (len(inside) <= 10 or 2 * len(parts_of_one) > len(inside)):
        raise ValueError(
            f"In {root}, {some(parts_of_one)} seem to be parts of a data set, not classes. {ADVICE}{or_below}"
        )
    # Folders below the classes are often years or batches, which have numbers.
    is_numbered = all(any(map(str.isdigit, name)) for name in shared) and not any(map(str.isdigit, "".join(inside)))
    if len(shared) > 1 and not is_numbered and all(len(parts) > 1 for parts in folders):
        raise ValueError(
            f"In {root}, the classes could be {some(inside, 3)} or {some(shared, 3)}. "
            "Say which with label_column='folder' or label_column='subfolder'. "
            "If the former are versions of the same images, give one of them as data."
        )


def _finer_classes(images: Sequence[_Parts]) -> list[str]:
    """A notice, if most images lie in named folders below their class: those may be what was meant."""
    below = [parts[1] for parts in images if parts[1:]]
    names = sorted(name for name in set(below) if not (is_container(name) or is_shard(name)) and letters(name))
    if len(names) < 2 or 2 * len(below) <= len(images):
        return []
    return [f"If the classes are the folders below these ({some(names, 3)}), say label_column='subfolder'."]
