"""From tables of images and labels to samples."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dss_audit.read import columns, titles
from dss_audit.read.columns import Asked, NoImages
from dss_audit.read.labels import spellings
from dss_audit.read.locate import Locator, images_in, literal
from dss_audit.read.names import some, splits_among
from dss_audit.read.samples import Samples
from dss_audit.read.tables import Table

NOT_LISTED = "it is not in the list"


@dataclass(eq=False)
class Listed:
    """`rows` has path, label, split ("" where not said) and the marks; once located, picture, place and fault."""

    table: Table
    rows: pd.DataFrame
    label_title: str
    data_set: str  # as the review page names it

    @property
    def has_label_title(self) -> bool:
        return self.label_title == columns.ONE_HOT or bool(titles.matching([self.label_title], titles.LABEL))


def interpret(table: Table, asked: Asked, path_title: str, with_labels: bool = True) -> Listed:
    cells = table.cells
    split_title, splits = columns.splits(table, asked, [path_title])
    label_title, labels = "", pd.Series("", cells.index, object)
    if with_labels:
        label_title, labels = columns.labels(table, asked, [path_title, split_title])
    labels = labels.map(spellings(labels.unique())).astype(object)
    if len(odd := cells.index[splits.isna() & labels.ne("")]):
        raise ValueError(
            f"{table.at(odd[0])}: the split must be train, val or test, not {cells[split_title][odd[0]]!r}. "
            f"If {split_title!r} is not the split, remove it, or name another column with split_column."
        )
    reviewed = titles.matching(list(cells), ("reviewed",))
    # Only the page's own column means "trust this label": elsewhere the word may hold a name or a date.
    is_saved = bool(reviewed) and bool(titles.matching([path_title], ("path",)))
    rows = pd.DataFrame({"path": cells[path_title], "label": labels, "split": splits.fillna("")}, dtype=object)
    for mark, found in ("reviewed", reviewed), ("was_issue", [title for title in cells if title.lower() == "is_issue"]):
        rows[mark] = columns.truths(cells[found[:1]]).iloc[:, 0].eq(1) if is_saved and found else False
    names = {name for title in titles.matching(list(cells), ("dataset",)) for name in cells[title] if name}
    return Listed(table, rows, label_title, names.pop() if is_saved and len(names) == 1 else "")


def locate(table: Table, asked: Asked, locator: Locator, with_labels: bool = True) -> Listed:
    start = asked.root or (table.file.parent if table.file else Path.cwd())
    with blaming(table):
        if table.cells.empty:
            raise NoImages("it has no rows")
        title = columns.path_column(table, asked, locator, start)
        cells = table.cells[title]
        is_name = pd.Series([isinstance(cell, str) and cell != "" for cell in cells], cells.index)
        names = cells[is_name].tolist()
        if broken := [name for name in names if "\n" in name]:
            raise ValueError(f"{table.at(cells.eq(broken[0]).idxmax())}: a path runs over lines. Is a quote left open?")
        if names and is_name.mean() > 0.5 and not locator.share_found(names, start, search=True):
            raise NoImages(
                f"the images of its column {title!r} ({some(names, 2)}) are not at {start}. Name their folder with "
                "image_root, or another column with path_column. A list saved for images in memory is given as labels."
            )
        listed = interpret(table, asked, title, with_labels)
        rows, named = listed.rows, listed.rows[is_name]
        splits = [split or table.split or "" for split in named.split]
        files = locator.find(names, start, named.label.tolist(), splits)
    places = [file or literal(name, start) for file, name in zip(files, names, strict=True)]
    rows["place"] = pd.Series(places, named.index, object)
    rows["picture"] = cells.mask(is_name, pd.Series([Path(place) for place in places], named.index, object))
    is_empty = pd.Series([isinstance(cell, str) for cell in cells], cells.index) & ~is_name
    rows["path"] = cells.where(is_name, None)
    rows.loc[is_empty, "path"] = [table.at(row) for row in cells.index[is_empty]]
    rows["fault"] = ""
    rows.loc[rows.label == columns.UNCLEAR, "fault"] = "its one-hot cells mark no single class"
    rows.loc[named.index[[file is None for file in files]], "fault"] = "no such file"
    rows.loc[is_empty, "fault"] = "it has no path"
    return listed


def as_samples(lists: Sequence[Listed]) -> Samples:
    """Tables that each hold a part of one data set."""
    rows = pd.concat([each.rows for each in lists], keys=range(len(lists)), names=["part", "number"]).reset_index()
    tables = [each.table for each in lists]
    _settle_splits(rows, tables)
    is_file = rows.place.notna()
    if not is_file.all() or len(tables) > 1:
        # An image that a table holds goes by its row. So that names stay distinct, so does a file by its whole path.
        by_row = [
            f"{tables[part].name}/" * (len(tables) > 1) + str(number)
            for part, number in zip(rows.part, rows.number, strict=True)
        ]
        rows["path"] = rows.path.where(rows.path.notna(), pd.Series(by_row, dtype=object))
    if len(tables) > 1:
        rows["path"] = rows.path.mask(is_file, rows.place)
    rows = rows.drop(index=repeats(rows[is_file], "place", tables))
    samples = Samples.of(
        **{name: rows[name] for name in ("path", "picture", "label", "split", "reviewed", "was_issue")}
    )
    samples.skip(rows.fault[rows.fault != ""].to_dict())
    samples.name = lists[0].data_set
    title = lists[0].label_title
    how = title if title == columns.ONE_HOT else f"the column {title!r}"
    samples.origin = f"{how} of {some((table.name for table in tables), 3)}"
    samples.notices += [
        f"{table.name} is not UTF-8 and was read as windows-1252. If its labels look wrong, save it as CSV UTF-8."
        for table in tables
        if table.is_windows_1252
    ]
    return samples


def unlisted_beside(lists: Sequence[Listed]) -> list[tuple[str, str]]:
    """The images that share a folder with listed ones."""
    places = {place for each in lists for place in each.rows.place.dropna()}
    folders = map(Path, {place.rpartition(os.sep)[0] for place in places})
    return [(path, NOT_LISTED) for path in images_in(folders) if path not in places]


def repeats(rows: pd.DataFrame, key: str, tables: Sequence[Table]) -> pd.Index:
    """The rows that only repeat another. An image with two labels or splits is refused."""
    again = rows[rows[key].duplicated(keep=False)].sort_values("reviewed", ascending=False, kind="stable")
    distinct = again.drop_duplicates([key, "label", "split"])
    if len(clashing := distinct[distinct[key].duplicated()]):
        first, second = distinct[distinct[key] == clashing[key].iloc[0]].head(2).itertuples()
        is_one = first.part == second.part
        one, other = (
            f"{row.label!r} ({row.split}) on {tables[row.part].at(row.number)}"
            + f" of {tables[row.part].name}" * (not is_one)
            for row in (first, second)
        )
        advice = "Keep one of them" if is_one else "Give just one of these tables as data"
        with blaming(tables[first.part]):
            raise ValueError(f"{first.path} is {one} but {other}. {advice}: dss needs one label per image.")
    return again.index.difference(distinct.index)


@contextmanager
def blaming(table: Table) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        error.args = (f"{table.file or table.name}: {error}",)
        raise


def _settle_splits(rows: pd.DataFrame, tables: Sequence[Table]) -> None:
    """A column decides; else a table that is held out as a whole; else a folder in the path."""
    has_column = rows.split.ne("").groupby(rows.part).transform("any")
    of_table = rows.part.map({part: table.split for part, table in enumerate(tables) if table.split != "train"})
    folders = pd.Series(
        [place.rpartition(os.sep)[0] for place in rows.place.dropna()], rows.place.dropna().index, object
    )
    parts = {folder: Path(folder).parts for folder in folders.unique()}
    # What all paths share says nothing of any one.
    shared = len(Path(os.path.commonpath(list(parts))).parts) if parts else 0
    classes = {label.casefold() for label in rows.label.unique()}
    named = splits_among({name for each in parts.values() for name in each[shared:] if name.casefold() not in classes})
    of_folder = {
        folder: next((named[name] for name in each[shared:] if name in named), None) for folder, each in parts.items()
    }
    split = rows.split.where(rows.split != "", of_table)
    split = split.where(split.notna() | has_column, folders.map(of_folder))
    rows["split"] = split.astype(object).where(split.notna(), "train")
