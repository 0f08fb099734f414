"""What tables add to class folders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dss_audit.read.folders import NO_CLASS
from dss_audit.read.lists import Listed
from dss_audit.read.names import some
from dss_audit.read.samples import Samples


def with_class_names(others: Sequence[Listed], by_folder: Samples) -> list[Listed]:
    """A column without a title is the label of images outside the class folders, if it holds those folders' names."""
    names, inside = {name for name in by_folder.classes if not name.isdecimal()}, set(by_folder.table.path)
    named = []
    for each in others:
        cells = each.table.cells
        found = [title for title in cells if title.startswith("column ") and cells[title].isin(names).all()]
        if len(found) == 1 and inside.isdisjoint(each.rows.place):
            named.append(replace(each, rows=each.rows.assign(label=cells[found[0]]), label_title=found[0]))
    return named


def adding_nothing(found: Sequence[Listed], by_folder: Samples) -> list[Listed]:
    """The tables whose labels are the folders' names again, or numbers for them."""
    folder_of = dict(zip(by_folder.table.path, by_folder.table.label, strict=True))
    same = []
    for each in found:
        pairs = set(zip(each.rows.place.map(folder_of.get).fillna(""), each.rows.label, strict=True))
        folders, labels = map(set, zip(*pairs, strict=True))
        is_renamed = all(folder == label or (label.isdecimal() and not folder.isdecimal()) for folder, label in pairs)
        if is_renamed and "" not in folders and len(pairs) == len(folders) == len(labels):
            same.append(each)
    return same


def join(root: Path, by_folder: Samples, by_table: Samples) -> None:
    """Tables may repeat the folders' classes, perhaps as numbers, and add splits and images. They may not differ."""
    listed = by_table.table.set_axis(pd.Index([str(each) for each in by_table.table.picture], dtype=object))
    table, said = by_folder.table, listed.reindex(by_folder.table.path).set_axis(by_folder.table.index)
    pairs = pd.DataFrame({"folder": table.label, "listed": said.label}).dropna()
    pairs = pairs[pairs.listed != ""].drop_duplicates()
    is_renumbered = pairs.listed.isin(set(pairs.folder)) & (pairs.listed != pairs.folder)
    clashes = pairs[pairs.folder.duplicated() | pairs.listed.duplicated() | is_renumbered]
    if len(clashes) or not all(isinstance(each, Path) for each in listed.picture):
        example = "".join(f" {table.path[row]} is listed as {label!r}." for row, label in clashes.listed[:1].items())
        raise ValueError(
            f"In {root}, the folders ({some(by_folder.classes, 4)}) and {by_table.origin} give different labels."
            f"{example} Give the table as data or its column as label_column, or say label_column='folder'."
        )
    table["split"] = table.split.mask(said.split.isin(["val", "test"]) & (table.split == "train"), said.split)
    added = listed[listed.index.isin([path for path, reason in by_folder.skipped if reason == NO_CLASS])]
    added = added.assign(
        path=added.index, label=added.label.replace(dict(zip(pairs.listed, pairs.folder, strict=True)))
    )
    by_folder.table = pd.concat([table, added], ignore_index=True).astype(table.dtypes)
    by_folder.skipped = [(path, reason) for path, reason in by_folder.skipped if path not in added.index]
    by_folder.skipped += by_table.skipped
    by_folder.may_be_shards = False
