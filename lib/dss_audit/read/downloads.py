"""A folder as it was unpacked: its labels are in its tables, in the names of its folders, or in both."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from dss_audit.read import extras, joins, lists, prefixes, splits, tables
from dss_audit.read.columns import Asked, NoImages, Unlabelled
from dss_audit.read.folders import LEVELS, read_class_folders
from dss_audit.read.labels import is_unlabelled
from dss_audit.read.lists import Listed
from dss_audit.read.locate import Ambiguous, Locator
from dss_audit.read.names import are_numbered, some, split_of
from dss_audit.read.samples import Samples
from dss_audit.read.search import Found, search_tables
from dss_audit.write.outputs import OUTPUT_NAMES, REPORT
from dss_io.folders import is_image, walk

_SAVED = "corrected_labels"  # the review page's lists


def read_folder(root: Path, asked: Asked) -> Samples:
    skipped: list[tuple[str, str]] = []
    images, others = [], []
    paths = list(walk(root, skipped))
    repeats = extras.repeats(paths)
    for path in filterfalse(repeats.__contains__, paths):
        if os.path.splitext(path)[1].lower() not in tables.SUFFIXES and is_image(path):  # noqa: PTH122
            images.append(path)
        else:
            others.append(Path(path))
    outs = {path.parent for path in others if path.name == REPORT} - {root}
    others = [path for path in others if path.name not in OUTPUT_NAMES and path.parent not in outs]

    used: set[Path | None] = set()
    if asked.label in LEVELS and images:
        samples = read_class_folders(root, images, str(asked.label))
    else:
        locator = Locator(asked.root, True) if asked.root else Locator(root, True, images)
        saved = [file for file in others if file.name.startswith(_SAVED)]
        found = search_tables(root, [file for file in others if file not in saved], asked, locator)
        _refuse_versions(root, found.labelling)
        try:
            samples = _choose(root, images, found, asked)
        except ValueError as error:
            hints = [] if found.labelling else _hints(images, others)
            raise ValueError("\n".join([str(error), *hints])) from None
        splits.hold_out(root, samples, found.others)
        used = {each.table.file for each in found.labelling + found.others + found.aside}
        for each in found.aside:
            name = each.table.name
            samples.skipped += [
                (f"{name}/{row}", "its table names no split") for row in each.rows.index[each.rows.place.isna()]
            ]
            samples.notices.append(
                f"{name} names no split, so it is not read. To use it, put train, val or test in its name."
            )
        samples.notices += splits.unused(others, samples)
        samples.notices += [f"{file.name} was not read. To use it, give it as data." for file in saved]
    if used:  # other files then matter only among the images
        with_images = {image.rpartition(os.sep)[0] for image in images}
        others = [path for path in others if str(path.parent) in with_images]
    skipped += [(str(path), "it is not an image") for path in others if path.parent != root and path not in used]
    if repeats:  # a table may name that copy
        repeats -= {str(each) for each in samples.table.picture if isinstance(each, Path)}
    samples.skipped += skipped + [(path, extras.REPEAT) for path in sorted(filter(is_image, repeats))]
    return samples


def _hints(images: Sequence[str], others: Sequence[Path]) -> list[str]:
    """Where else the labels of a refused folder may be."""
    stems = {Path(image).stem for image in images}
    notes = [file.name for file in others if file.suffix.lower() in (".txt", ".xml", ".json")]
    own = [name for name in notes if Path(name).stem in stems]
    whole = [name for name in notes if re.search(r"(coco|^instances_.*)\.json$|^annotations\.xml$", name)]
    if notes := whole or (own if 2 * len(own) > len(stems) else []):
        return [
            f"Annotations such as {notes[0]!r} (YOLO, VOC, COCO, CVAT) are not read: dss needs one label per image, "
            "not boxes or outlines. Export for classification, as class folders or CSV."
        ]
    return prefixes.advice(images)


def _choose(root: Path, images: Sequence[str], found: Found, asked: Asked) -> Samples:
    """The class folders, if there are such and no table was asked for; otherwise the tables."""
    if asked.label == prefixes.PREFIX and images and not found.labelling:  # no column has that title
        return prefixes.read_prefixes(root, images)
    grave = [fault for fault in found.faults if not isinstance(fault, NoImages)]
    try:
        if asked.titles or asked.root:
            raise ValueError(f"{root} has no table with {some(asked.titles) or 'images'}.")
        samples = _from_folders(root, images)
    except ValueError as error:
        if grave:
            raise grave[0] from None
        if not found.labelling:
            raise ValueError("\n".join(map(str, [error, *found.faults[:5]]))) from None
        return _from_tables(found.labelling, images)
    for fault in grave:  # to that table, the "classes" are versions of one image
        if isinstance(fault, Ambiguous) and samples.table.label[samples.table.path.isin(fault.paths)].nunique() > 1:
            raise ValueError(f"{fault} If the folders are the classes, say so with label_column='folder'.")
    by_cells = joins.with_class_names(found.others, samples)
    read = tuple(f"{each.table.file}:" for each in by_cells)
    grave = [fault for fault in grave if not isinstance(fault, Unlabelled) and not str(fault).startswith(read)]
    if titled := [each for each in found.labelling if each.has_label_title] + by_cells:
        joins.join(root, samples, lists.as_samples(titled))
    else:
        same = joins.adding_nothing(found.labelling, samples)
        grave += [
            ValueError(f"{each.table.name}: for those, say label_column={each.label_title!r}.")
            for each in found.labelling
            if each not in same and f"{each.table.file}:" not in read
        ]
    samples.notices += [f"The labels are the folders' names, not those of {fault}" for fault in grave[:3]]
    return samples


def _from_folders(root: Path, images: Sequence[str]) -> Samples:
    samples = read_class_folders(root, images, None)
    if len(samples.classes) < 2:
        in_class = f" in the one class {some(samples.classes)}" if samples.classes else ""
        aside = "".join(f" {notice}" for notice in samples.notices)
        raise ValueError(
            f"{root} has {len(images):,} images{in_class}, but training needs at least 2 classes. Give a folder with "
            f"one folder for each class, or a table of labels with image_root. Unpack any archive first.{aside}"
        )
    samples.may_be_shards = are_numbered([name for name in samples.classes if not is_unlabelled(name)])
    return samples


def _refuse_versions(root: Path, found: Sequence[Listed]) -> None:
    """Folders that each have their own splits and classes are data sets, like a Hugging Face repository's configs."""
    by_home = defaultdict[str, set[str | None]](set)
    for each in found:
        if each.rows.label.nunique() > 1:
            by_home["/".join(part for part in each.table.name.split("/")[:-1] if not split_of(part))].add(
                each.table.split
            )
    if len(whole := [home or "." for home, own in by_home.items() if "train" in own and own & {"val", "test"}]) > 1:
        raise ValueError(
            f"In {root}, {some(whole)} each hold a data set with its own splits. "
            "Give one of them as data, with image_root if its images are elsewhere."
        )


def _from_tables(found: Sequence[Listed], images: Sequence[str]) -> Samples:
    places = {place for each in found for place in each.rows.place.dropna()}
    unlisted = [(image, lists.NOT_LISTED) for image in images if image not in places]
    if not unlisted and len({each.table.split for each in found}) == 1:
        for each in found:  # the only split is the one to check, whatever it is called
            each.table.split = None
    samples = lists.as_samples(found)
    samples.skipped += unlisted
    return samples
