"""Whatever the user passes as `data`, as samples."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.data import DataLoader

from dss_audit.read import arrow, datasets, lists, titles
from dss_audit.read.arrays import aligned, as_features, label_texts, read_arrays, read_npz
from dss_audit.read.columns import Asked, NoImages
from dss_audit.read.downloads import read_folder
from dss_audit.read.locate import Locator, literal
from dss_audit.read.names import data_set_name, some, split_of
from dss_audit.read.samples import Samples
from dss_audit.read.tables import Table, load_table
from dss_io.folders import walk

__all__ = ["as_features", "read"]


def read(
    data: Any,
    labels: Any = None,
    *,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    split_column: str | None = None,
    image_root: str | os.PathLike | None = None,
    name: str | None = None,
) -> Samples:
    """docs/own-inputs.md lists what `data` and `labels` can be."""
    root = _existing(image_root, "image_root") if image_root else None
    asked = Asked(path_column or None, label_column or None, split_column or None, root)
    if labels is None and isinstance(data, tuple) and len(data) == 2:
        data, labels = data
    if isinstance(data, str | os.PathLike):
        data = _existing(data, "data")
    if isinstance(labels, str | os.PathLike):
        if not Path(labels).expanduser().is_file():
            raise ValueError(f"labels is {str(labels)!r}, which is no file. Name the output folder as out=...")
        labels = _existing(labels, "labels")
    is_list = isinstance(labels, Path) or (isinstance(labels, pd.DataFrame) and _has_paths(labels, asked))

    if is_list and _is_folder_of_image_files(data):
        samples = _read(labels, None, replace(asked, root=root or data))
    elif is_list:
        samples = _read(data, None, asked, needs_labels=False)
        _relabel(samples, labels, asked)
    else:
        samples = _read(data, labels, asked)
    samples.tidy_labels()
    samples.skip_placeholders()
    samples.name = str(name or samples.name or _derived_name(data, samples, asked))
    return samples


def _read(data: Any, labels: Any, asked: Asked, needs_labels: bool = True) -> Samples:
    if isinstance(data, Path):
        if data.suffix.lower() == ".npz":
            return read_npz(data, labels, needs_labels and labels is None)
        if labels is not None:
            raise ValueError("a folder or table brings its own labels; name the output folder as out=...")
        if data.is_dir():
            return read_folder(data, asked)
        locator = Locator(asked.root or data.parent, asked.root is not None)
        return _from_tables([load_table(data, locator.knows, asked.titles)], asked, locator)
    labels = aligned(labels, data)
    if isinstance(data, DataLoader):
        raise ValueError("a DataLoader shuffles and batches its samples: give loader.dataset")
    if isinstance(data, Mapping):
        if not data or not all(split_of(str(key)) or str(key) == "unlabeled" for key in data):
            raise ValueError(f"the keys of data must be train, val and test, not {some(data)}")
        tables = [replace(Table.of(_frame(part), str(key)), split=split_of(str(key))) for key, part in data.items()]
        return _from_tables(tables, asked, Locator(asked.root, True))

    has_labels = labels is not None or not needs_labels
    is_features = (
        isinstance(data, pd.DataFrame) and has_labels and data.select_dtypes(["number", "bool"]).shape == data.shape
    )
    if (isinstance(data, pd.DataFrame) and not (is_features and not asked.root)) or datasets.is_data_set(data):
        frame = _frame(data)
        if list(frame)[:1] == ["image"] and len(frame) and getattr(frame.image.iloc[0], "ndim", 0) == 1:  # features
            return read_arrays(frame.image.tolist(), frame.get("label") if labels is None else labels)
        if labels is not None or (not needs_labels and "label" not in frame):
            given = "" if labels is None else label_texts(labels, len(frame))
            frame, asked = frame.assign(label=given), replace(asked, label="label")
        return _from_tables([Table.of(frame, type(data).__name__)], asked, Locator(asked.root, True))
    if not has_labels:
        raise ValueError("arrays need labels: dss.fit(images, labels, out=...)")
    return read_arrays(data, labels)


def _frame(data: Any) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame) and (isinstance(data, str) or not datasets.is_data_set(data)):
        raise ValueError(f"each split must be a DataFrame or a data set, not {type(data).__name__}")
    return data if isinstance(data, pd.DataFrame) else datasets.as_frame(data)


def _from_tables(tables: Sequence[Table], asked: Asked, locator: Locator) -> Samples:
    found = [lists.locate(table, asked, locator) for table in tables]
    samples = lists.as_samples(found)
    samples.skipped += lists.unlisted_beside(found)
    return samples


def _is_folder_of_image_files(data: Any) -> bool:
    """Not of tables that hold the images."""
    is_folder = isinstance(data, Path) and data.is_dir()
    return is_folder and not any(path.endswith(tuple(arrow.SUFFIXES)) for path in walk(data, []))


def _has_paths(frame: pd.DataFrame, asked: Asked) -> bool:
    return frame.shape[1] > 1 and bool(asked.path or titles.matching(list(map(str, frame)), titles.PATH))


def _relabel(samples: Samples, source: Path | pd.DataFrame, asked: Asked) -> None:
    """Take labels, splits and reviews from a list that names the samples as the report does."""
    table = Table.of(source, "labels") if isinstance(source, pd.DataFrame) else load_table(source, lambda _: False)
    with lists.blaming(table):
        if not (title := titles.matching(list(table.cells), titles.PATH)):
            raise NoImages(
                f"it needs a column 'path', as the review page saves it; its columns are {some(table.cells)}"
            )
        # The columns asked for are those of the data, unless the list has them.
        own = Asked(label=asked.label) if asked.labels and set(asked.labels) <= set(table.cells) else Asked()
        listed = lists.interpret(table, own, title[0])
        rows, given = listed.rows.assign(part=0, number=listed.rows.index), samples.table
        known = {str(picture): row for row, picture in given.picture.items() if isinstance(picture, Path)}
        known |= dict(zip(given.path, given.index, strict=True))
        start = table.file.parent if table.file else Path.cwd()
        rows["row"] = [known.get(name, known.get(literal(name, start))) for name in rows.path]
        if len(unknown := rows.path[rows.row.isna()]):
            raise ValueError(f"{unknown.iloc[0]!r} is not one of the {len(given):,} samples given")
    rows = rows.drop(index=lists.repeats(rows, "row", [table])).set_index("row")
    samples.skipped = [(path, reason) for path, reason in samples.skipped if reason != lists.NOT_LISTED]
    samples.skip(dict.fromkeys(given.index.difference(rows.index), lists.NOT_LISTED))
    kept = samples.table
    split = rows.split.reindex(kept.index)
    samples.table = kept.assign(
        label=rows.label, split=split.where(split != "", kept.split), reviewed=rows.reviewed, was_issue=rows.was_issue
    )
    samples.name, samples.origin = listed.data_set, f"the column {listed.label_title!r} of {table.name!r}"


def _existing(path: str | os.PathLike, argument: str) -> Path:
    whole = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if not str(path).strip() or not whole.exists():
        raise FileNotFoundError(f"{argument} not found: {str(path)!r}")
    return whole


def _derived_name(data: Any, samples: Samples, asked: Asked) -> str:
    """From where the data lies, which does not change when images or classes are added."""
    folders = {os.path.dirname(each) for each in samples.table.picture if isinstance(each, Path)}  # noqa: PTH120
    home = Path(os.path.commonpath(folders)) if folders else None
    if isinstance(data, Path) and (data.is_dir() or home is None or home.is_relative_to(data.parent)):
        name = data_set_name(data) if data.is_dir() else f"{data_set_name(data.parent)}/{data.stem}"
    elif home:  # a list that has left its images
        name = data_set_name(asked.root or home)
    else:
        name = "Images in memory" if samples.features is None else "Features"
    # The same images under other labels are another data set.
    return f"{name} ({asked.label})" if isinstance(asked.label, str) else name
