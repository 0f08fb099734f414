"""Tables without labels may still say which images are held out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dss_audit.read import columns, lists, tables
from dss_audit.read.columns import Asked
from dss_audit.read.lists import Listed
from dss_audit.read.names import some, split_of
from dss_audit.read.samples import Samples

SPLIT_FILE = re.compile("split|partition", re.IGNORECASE)


def by_ids(table: tables.Table, located: Sequence[Listed]) -> Listed | None:
    """The splits of a table that names no images, but the ids that another table gives them."""
    if table.file is None or table.cells.shape[1] > 2:
        return None
    if not (SPLIT_FILE.search(table.name) or table.split or columns.splits(table, Asked(), [])[0]):
        return None
    fits = []
    for own_title, places in _places_by_id(located):
        with suppress(ValueError):  # read again, since only the ids tell whether the first line is a header
            again = replace(table, cells=tables.load_table(table.file, places.__contains__).cells)
            for title in again.cells:
                if (ids := again.cells[title]).is_unique and (share := ids.isin(places).mean()) > 0.9:
                    listed = lists.interpret(again, Asked(), title, with_labels=False)
                    listed.rows["place"] = ids.map(places)
                    if listed.rows.split.ne("").any() or (table.split and again.cells.shape[1] == 1):
                        fits.append(((title == own_title != "column 1", share), listed))
    # Row numbers nearly fit ids that count from 1.
    return max(fits, key=lambda fit: fit[0])[1] if fits else None


def _places_by_id(located: Sequence[Listed]) -> Iterator[tuple[str, dict[str, str]]]:
    for each in located:
        if not each.table.split and each.rows.place.notna().any():  # ids often start again in each split
            for title, ids in each.table.cells.items():
                if all(isinstance(cell, str) for cell in ids) and ids.is_unique:
                    yield str(title), dict(zip(ids, each.rows.place, strict=True))


def unused(files: Sequence[Path], samples: Samples) -> list[str]:
    """A notice, if nothing is held out though a file's name says that something should be."""
    names = [file.name for file in files if SPLIT_FILE.search(file.stem) and file.suffix not in (".py", ".ipynb")]
    if not names or samples.table.split.ne("train").any():
        return []
    return [
        f"No splits were understood from {some(names, 3)}, so every image is trained on. "
        "To hold some out, list their names in test.txt or val.txt."
    ]


def hold_out(root: Path, samples: Samples, others: Sequence[Listed]) -> None:
    held, trained = {}, []
    for each in others:
        rows = each.rows.dropna(subset="place")
        if each.table.split == "train" and rows.split.eq("").all():
            trained.append(set(map(Path, rows.place)))
        for place, split in zip(rows.place, rows.split.replace("", each.table.split), strict=True):
            in_train = "train" in map(split_of, Path(place.removeprefix(str(root))).parts[:-1])
            # A competition's test ids may repeat those of the training folder.
            if split in ("val", "test") and not (in_train and each.table.split == "test"):
                held[Path(place)] = split
    if any(one != trained[0] for one in trained) and any(one & held.keys() for one in trained):
        names = some((each.table.name for each in others if each.table.split), 4)
        samples.notices.append(f"{names} split the images in several ways, so none is used. To use one, move the rest.")
    elif held:
        pairs = zip(samples.table.picture, samples.table.split, strict=True)
        samples.table["split"] = [held.get(each, split) if isinstance(each, Path) else split for each, split in pairs]
