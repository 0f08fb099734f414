"""Tables without labels may still say which images are held out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dss_audit.read import columns, tables
from dss_audit.read.columns import Asked
from dss_audit.read.lists import Listed
from dss_audit.read.names import letters, some, split_of
from dss_audit.read.samples import Samples

SPLIT_FILE = re.compile("split|partition", re.IGNORECASE)


def by_ids(table: tables.Table, located: Sequence[Listed]) -> Listed | None:
    """The splits of a table that names no images, but ids that another table gives them: their own, or a patient's."""
    has_column = bool(columns.split_titles(table.cells, list(table.cells)))
    if not (has_column or (table.cells.shape[1] <= 2 and (table.split or SPLIT_FILE.search(table.name)))):
        return None
    fits = []
    for other in located:
        for title, ids in other.table.cells.items() if not other.table.split else ():  # ids may restart in each split
            is_shared = title in table.cells and not str(title).startswith("column ")
            is_text = all(isinstance(cell, str) for cell in ids)
            # Numbers that repeat, such as ages, could fit by chance.
            if is_text and (is_shared or ids.is_unique or letters(ids.iloc[0])):
                for share, said in _splits_by_id(table, set(ids), str(title) if is_shared else None):
                    rows = other.rows.assign(split=ids.map(said)).dropna(subset="split")
                    fits.append(((is_shared, share), replace(other, table=table, rows=rows)))
    # Row numbers nearly fit ids that count from 1.
    return max(fits, key=lambda fit: fit[0])[1] if fits else None


def _splits_by_id(table: tables.Table, known: set[str], title: str | None) -> Iterator[tuple[float, dict[str, str]]]:
    """For each column of `known` ids, the share of them that is, and their splits."""
    with suppress(ValueError):
        if table.file and not title:  # only the ids tell whether the first line is a header
            table = replace(table, cells=tables.load_table(table.file, known.__contains__).cells)
        for each in [title] if title else table.cells:
            if (ids := table.cells[each]).is_unique and (share := ids.isin(known).mean()) > 0.9:
                said = columns.splits(table, Asked(), [each])[1].fillna("")
                if said.ne("").any() or (table.split and table.cells.shape[1] == 1):
                    yield share, dict(zip(ids, said, strict=True))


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
