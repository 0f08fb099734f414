"""Which column holds the images, the labels and the splits. Where two readings fit, the user is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dss_audit.read import titles
from dss_audit.read.labels import looks_western, several_in_one
from dss_audit.read.locate import Locator
from dss_audit.read.names import letters, some, split_of
from dss_audit.read.tables import Table
from dss_io.folders import has_image_name

_TRUTHS = dict.fromkeys(["true", "yes", "y", "x", "wahr", "vrai"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "n", "", "falsch", "faux"], False)
_MOST_WITH_SEVERAL = 0.02  # of the rows of one-hot columns: so few are slips, and are skipped
_FEW_ROWS = 10
UNCLEAR = "\0"  # in place of such a row's label
ONE_HOT = "one-hot columns"


class NoImages(ValueError):
    """The table is not about images that are here."""


class NoLabels(ValueError):
    """No single column, or set of one-hot columns, holds the labels."""


class Unlabelled(NoLabels):
    """No column could."""


@dataclass(frozen=True)
class Asked:
    path: str | None = None
    label: str | Sequence[str] | None = None
    split: str | None = None
    root: Path | None = None

    @property
    def labels(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    @property
    def titles(self) -> list[str]:
        return [title for title in (self.path, *self.labels, self.split) if title]


def path_column(table: Table, asked: Asked, locator: Locator, start: Path) -> str:
    if asked.path:
        return _named(table, asked.path, "path_column", NoImages)
    cells, head = table.cells, table.cells.head(200)
    found = [title for title in cells if not all(isinstance(cell, str) for cell in head[title])]
    if not found:
        named = [title for title in cells if 2 * sum(map(has_image_name, head[title])) > head[title].ne("").sum()]
        likely = titles.matching(list(cells), titles.PATH[:2]) + named
        # Searching folders is slow, so it comes last. A column of counts may fit numbered files by chance.
        unlikely = [title for title in cells if not titles.matching([title], titles.LABEL) and title != "column 1"]
        for tried, search in (likely, False), (likely, True), (unlikely, True), (list(cells)[:1], True):
            if found := [each for each in tried if locator.share_found(cells[each].tolist(), start, search) > 0.5]:
                break
        found = list(dict.fromkeys(found or likely or titles.matching(list(cells), titles.PATH)))
    found = titles.matching(found, titles.PATH) or found
    if not found:
        raise NoImages(
            f"none of its columns ({some(cells)}) names images at {start}. "
            "Name the column with path_column, and the folder of the images with image_root. "
            "Pixel values or features are given as an array, with the labels beside it."
        )
    if len(found) > 1 and not _name_the_same(head[found]):
        raise ValueError(f"{_either(found)} could each be the images. Name one with path_column.")
    return max(found, key=lambda title: len(str(head[title].iloc[0]))) if len(head) else found[0]


def splits(table: Table, asked: Asked, taken: Sequence[str]) -> tuple[str | None, pd.Series]:
    """The column, if there is one, and each row's split: "" where it is not said, None where it is not understood."""
    cells = table.cells
    free = [title for title in cells if title not in taken and title not in asked.labels]
    found = [_named(table, asked.split, "split_column", NoLabels)] if asked.split else split_titles(cells, free)
    # As in CUB-200 and NABirds, where 1 marks the training images.
    is_train = not found and free == ["column 2"] and "traintestsplit" in letters(Path(table.name).stem)
    found = free if is_train else found
    if len(found) > 1:
        raise ValueError(f"{_either(found)} could each be the split. Name one with split_column.")
    if not found:
        return None, pd.Series("", cells.index, object)
    title, values = found[0], cells[found[0]].unique()
    meant = {value: split_of(value) if value else "" for value in values}
    marked = "train" if is_train else split_of(title.lower().removeprefix("is"))  # is_valid
    if marked and all(_truth(value) is not None for value in values):
        other = "test" if marked == "train" else "train"
        meant = {value: marked if _truth(value) else other for value in values}
    return title, pd.Series([meant[value] for value in cells[title]], cells.index, object)


def split_titles(cells: pd.DataFrame, free: list[str]) -> list[str]:
    return titles.matching(free, titles.SPLIT) or [title for title in free if _holds_splits(cells[title])]


def labels(table: Table, asked: Asked, taken: Sequence[str | None]) -> tuple[str, pd.Series]:
    """The title, or ONE_HOT, and each row's label."""
    found = [_named(table, title, "label_column", NoLabels) for title in asked.labels]
    boxes = [] if found else _boxes(table.cells, taken)
    if boxes and set(table.cells) <= {*taken, *boxes}:
        raise Unlabelled(f"it has only boxes ({some(boxes)}). If one of those is the class, name it with label_column.")
    found = found or _label_columns(table, [*taken, *boxes])
    if len(found) > 1:
        return ONE_HOT, _one_hot(table, found)
    if boxes:
        raise NoLabels(
            f"it has boxes ({some(boxes)}), as for object detection, but dss needs one label per image. "
            f"If {found[0]!r} is the class of the whole image, say so with label_column={found[0]!r}."
        )
    _check_labels(table, found[0], is_asked=bool(asked.label))
    return found[0], table.cells[found[0]]


def truths(cells: pd.DataFrame) -> pd.DataFrame:
    """1 for true, 0 for false, and NaN for anything else."""
    return cells.apply(lambda column: column.map({each: _truth(each) for each in column.unique()})).astype(float)


def _truth(text: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(text))
    except ValueError:
        return _TRUTHS.get(text.lower())


def _boxes(cells: pd.DataFrame, taken: Sequence[str | None]) -> list[str]:
    """By their titles or, without any, as four columns of numbers that are not one-hot."""
    free, head = [title for title in cells if title not in taken], cells.head(200).astype(str)
    sides = titles.matching(free, titles.BOX_SIDES)
    numbers = [each for each in free if each.startswith("column ") and head[each].str.fullmatch(r"-?[\d.]+").all()]
    if len(numbers) >= 4 and truths(head[numbers]).isna().any().sum() > 1:
        return numbers
    return titles.matching(free, titles.BOX) + (sides if len(sides) >= 4 else [])


def _label_columns(table: Table, taken: Sequence[str | None]) -> list[str]:
    """One column or, if they are one-hot, several: by title, or else as all that could be labels."""
    cells = table.cells
    free = [title for title in cells if title not in taken and not titles.matching([title], ("reviewed|dataset",))]
    free = [title for title in free if all(isinstance(cell, str) for cell in cells[title].head(200))]
    is_point = {"x", "y"} <= {title.lower() for title in free}
    found = titles.matching([title for title in free if not is_point or title.lower() != "y"], titles.LABEL)
    free = [title for title in free if cells[title].ne("").any()]
    if not titles.matching(found, titles.LABEL[:2]):
        # One odd cell in a column is a slip, or a row of totals.
        marks = truths(cells[free].iloc[:: len(cells) // 2000 + 1])
        flags = [title for title in free if marks[title].isna().sum() <= max(len(marks) > 4, len(marks) / 100)]
        is_one_hot = len(flags) > 1 and marks[flags].dropna().sum(axis=1).eq(1).mean() > 0.9
        if is_one_hot and set(found) <= set(flags):
            return flags
        if not found:
            found = [each for each in free if 1 < cells[each].nunique() <= len(cells) / 2]
            # Captions and ids never repeat, but nor need the labels of a few rows, or of held-out ones.
            may_be_unique = len(cells) <= _FEW_ROWS or table.split in ("val", "test")
            if len(free) == 1 and (may_be_unique or not cells[free[0]].is_unique):
                found = free
            if len(flags) > 1 and set(found) <= set(flags):
                return flags
    if not found:
        raise Unlabelled(
            f"none of its columns ({some(cells)}) seems to hold labels. Name one with label_column, "
            "or if they are in another table, join the two."
        )
    names = [title for title in found if not cells[title].head(200).str.fullmatch(r"[-\d.]*").all()]
    # A class's number and its name say the same.
    if len(found) > 1 and (len(names) != 1 or cells[found].nunique().ne(len(cells[found].drop_duplicates())).any()):
        raise NoLabels(f"{_either(found)} could each be the label. Name one with label_column.")
    return names or found


def _one_hot(table: Table, found: list[str]) -> pd.Series:
    marks = truths(table.cells[found])
    counts = marks.sum(axis=1, skipna=False)
    if (counts > 1).mean() > _MOST_WITH_SEVERAL:
        row = counts.idxmax()
        raise NoLabels(
            f"{table.at(row)} marks {_either(list(marks.columns[marks.loc[row] == 1]))}, but dss needs one label per "
            "image. Name one column, or a list of one-hot columns, with label_column."
        )
    return marks.fillna(0).idxmax(axis=1).astype(object).where(counts == 1, UNCLEAR).mask(counts == 0, "")


def _check_labels(table: Table, title: str, is_asked: bool) -> None:
    values = table.cells[title]
    if not all(isinstance(value, str) for value in values):
        raise NoLabels(f"the column {title!r} holds images, not labels. Name another with label_column.")
    distinct = values.unique()
    if records := [value for value in distinct if re.match(r"""\[?\{["'](?!choices")""", value)]:
        raise NoLabels(
            f"the column {title!r} holds records such as {some(records, 1)}, but dss needs one label per image. "
            "Export a flat table, such as CSV, or name another column with label_column."
        )
    if broken := [value for value in distinct if "\n" in value]:
        raise ValueError(f"{table.at(values.eq(broken[0]).idxmax())}: a label runs over lines. Is a quote left open?")
    if table.is_windows_1252 and not looks_western(distinct):
        raise ValueError("its labels are neither UTF-8 nor Western European text. Save it as CSV UTF-8.")
    # The review page's lists hold classes that were accepted before.
    is_saved = list(table.cells)[:3] == ["path", "label", "split"]
    if not is_asked and "dataset" not in table.cells and (several := several_in_one(distinct, at_spaces=not is_saved)):
        raise ValueError(
            f"{some(several, 3)} in {title!r} look like several labels, but dss needs one label per image. "
            f"If each is one class, say so with label_column={title!r}."
        )


def _named(table: Table, title: str, argument: str, fault: type[ValueError]) -> str:
    found = [each for each in table.cells if each == title]
    found = found or [each for each in table.cells if each.casefold() == title.strip().casefold()]
    if not found:
        raise fault(f"{argument} is {title!r}, but its columns are {some(table.cells, 30)}")
    return found[0]


def _holds_splits(column: pd.Series) -> bool:
    """Their names, perhaps among a few odd ones; or marks under a title such as `test`."""
    title = str(column.name)
    if not all(isinstance(cell, str) for cell in column.head(200)) or titles.matching([title], titles.LABEL):
        return False
    values = [value for value in column.unique() if value]
    if letters(title) in ("test", "holdout"):
        return all(_truth(value) is not None for value in values)
    found = [split_of(value) for value in values[:20]]
    return "train" in found and (None not in found or (len(set(found)) > 2 and found.count(None) < 3))


def _name_the_same(columns: pd.DataFrame) -> bool:
    """Whether each row's cells are one file's name, with more or less of its path."""

    def is_part(row: list[object]) -> bool:
        return all(isinstance(cell, str) and cell in max(map(str, row), key=len) for cell in row)

    return all(map(is_part, columns.to_numpy().tolist()))


def _either(found: Sequence[str]) -> str:
    return f"{some(found[:-1])} and {found[-1]!r}"
