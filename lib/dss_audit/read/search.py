"""The tables in a folder that are about its images."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dss_audit.read import arrow, lists, splits, tables
from dss_audit.read.columns import Asked, NoImages, NoLabels
from dss_audit.read.lists import Listed
from dss_audit.read.locate import Locator
from dss_audit.read.names import split_in, split_of, splits_among

_NO_LIST = re.compile(
    r"submission|sample.?sub(?![a-z])|^predictions?\.|readme|licen[cs]e|^~\$|^dataset_(info|dict)|^cache-\w+\.arrow",
    re.IGNORECASE,
)
_MOST_TABLES = 20  # of one kind in a folder
_MOST_ID_BYTES = 2**25  # of a table that may give splits by id
_NOTES = (".txt", ".json")  # most are no tables


@dataclass(eq=False)
class Found:
    labelling: list[Listed] = field(default_factory=list)
    others: list[Listed] = field(default_factory=list)  # they name images, but do not label them
    faults: list[ValueError] = field(default_factory=list)  # only a `NoImages` is safe to pass over
    aside: list[Listed] = field(default_factory=list)  # they label images of no split


def search_tables(root: Path, files: Sequence[Path], asked: Asked, locator: Locator) -> Found:
    found, unlabelled, without_images = Found(), [], []
    for file, split in _with_splits(root, _likely_tables(files, locator)).items():
        try:
            table = _load(file, asked, locator)
        except ValueError as error:
            found.faults.append(error)
            continue
        table.name, table.split = file.relative_to(root).as_posix(), split
        try:
            found.labelling.append(lists.locate(table, asked, locator))
        except NoLabels as error:
            unlabelled.append((table, error))
        except ValueError as error:
            found.faults.append(error)
            without_images += [table] if isinstance(error, NoImages) else []

    found.aside = _beside_training(root, found.labelling)
    # A column that only seems to be the label gives way to one that is titled so, or to the training table's.
    every = [each for each in found.labelling if each not in found.aside]
    titled = [each for each in every if each.has_label_title]
    trained = {each.label_title for each in every if each.table.split != "test"}
    found.labelling = titled or [each for each in every if each.label_title in trained] or every
    found.others = [each for each in every if not each.has_label_title]

    labelled = {place for each in titled for place in each.rows.place.dropna()}
    for table, fault in unlabelled:
        # No labels are expected of a competition's test table, of names with their splits, or of further facts.
        is_expected = table.split == "test" or table.cells.shape[1] == 1 or bool(asked.label and every)
        with suppress(ValueError):
            found.others.append(other := lists.locate(table, asked, locator, with_labels=False))
            is_expected |= table.cells.shape[1] == 2 and (bool(titled) or other.rows.split.ne("").any())
            is_expected |= labelled.issuperset(other.rows.place)
        found.faults.append(NoImages(str(fault)) if is_expected else fault)

    located = found.labelling + [each for each in found.others if each not in found.labelling]
    found.others += [listed for table in without_images if (listed := splits.by_ids(table, located))]
    return found


def _beside_training(root: Path, found: Sequence[Listed]) -> list[Listed]:
    """Beside a table that is named train, those that name no split are about something else, such as icons.

    One that contradicts the others is kept, to be refused with its lines.
    """
    if not any(each.table.split == "train" for each in found):
        return []
    for each in found:
        each.table.split = each.table.split or split_in(Path(each.table.name).stem)  # test_answers.csv
    named = [each.rows.dropna(subset="place") for each in found if each.table.split]
    said = {place: label for rows in named for place, label in zip(rows.place, rows.label, strict=True)}
    aside = []
    for each in found:
        if not each.table.split and each.rows.split.eq("").all():
            places = [place.removeprefix(str(root)) for place in each.rows.place.dropna() if place not in said]
            folders = {name for folder in set(map(os.path.dirname, places)) for name in Path(folder).parts}
            agrees = all(
                said.get(place, label) == label for place, label in zip(each.rows.place, each.rows.label, strict=True)
            )
            if agrees and not any(map(split_of, folders)):
                aside.append(each)
    return aside


def _likely_tables(files: Sequence[Path], locator: Locator) -> list[Path]:
    """Without the notes on single images, which are many, or named after them."""
    files = [file for file in files if file.suffix.lower() in tables.SUFFIXES and not _NO_LIST.search(file.name)]
    kinds = Counter((file.parent, file.suffix) for file in files)
    files = [file for file in files if kinds[file.parent, file.suffix] <= _MOST_TABLES or file.suffix in arrow.SUFFIXES]
    return [file for file in files if file.suffix.lower() not in _NOTES or not locator.knows(file.stem)]


def _with_splits(root: Path, files: Sequence[Path]) -> dict[Path, str | None]:
    """From each one's name, or else its nearest folder's. A shard is called train-00000-of-00004-5ab3c1."""
    steps = {file: [file.stem.split("-0")[0], *reversed(file.parent.relative_to(root).parts)] for file in files}
    named = splits_among({step for each in steps.values() for step in each})
    return {file: next((named[step] for step in steps[file] if step in named), None) for file in files}


def _load(file: Path, asked: Asked, locator: Locator) -> tables.Table:
    """A large table of something else, such as pixel values, is given up after its first lines."""
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt", ".jsonl") and file.stat().st_size > 8 * tables.GLANCE_BYTES:
        try:
            lists.locate(tables.load_table(file, locator.knows, asked.titles, glance=True), asked, locator, False)
        except NoImages:
            if not (splits.SPLIT_FILE.search(file.stem)) or file.stat().st_size > _MOST_ID_BYTES:
                raise
        except ValueError:
            pass  # cut in the middle of a row, perhaps
    try:
        return tables.load_table(file, locator.knows, asked.titles)
    except ValueError as error:
        if suffix in _NOTES:
            raise NoImages(str(error)) from None
        raise
