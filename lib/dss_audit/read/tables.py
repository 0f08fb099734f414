"""Tables of every format, as cells of text and pictures under their titles."""

import csv
import io
import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from dss_audit.read import arrow, titles
from dss_audit.read.labels import as_text
from dss_audit.read.names import split_of
from dss_audit.spreadsheet import unguard
from dss_io.decode import Encoded
from dss_io.folders import has_image_name
from dss_io.pictures import Deferred, as_picture

MAX_BYTES, GLANCE_BYTES = 2**29, 2**18
SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx", *arrow.SUFFIXES}
_NAME = re.compile(r"^(.+?\.(?:jpe?g|png|bmp|gif|tiff?|webp))(?!\S)", re.IGNORECASE | re.MULTILINE)  # at a line's start
_HEAD_ROWS = 100
_SPARE_CELLS = 8  # for empty ones that trail a row
_SHORTEST_IMAGE = 40  # bytes


@dataclass(eq=False)
class Table:
    cells: pd.DataFrame  # the index is each row's number, as the user would count it
    name: str
    unit: str = "row"
    file: Path | None = None
    split: str | None = None  # of all its rows
    is_windows_1252: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str) -> "Table":
        if frame.index.nlevels == 1 and (frame.index.name or frame.index.dtype.kind == "O"):
            frame = frame.reset_index(allow_duplicates=True)
        cells = _cells(frame.reset_index(drop=True))
        return cls(cells.set_axis(_distinct([str(title).strip() for title in frame.columns]), axis=1), name)

    def at(self, row: int) -> str:
        return f"{self.unit} {row}"


def load_table(
    file: Path, names_an_image: Callable[[str], bool], asked: Sequence[str] = (), glance: bool = False
) -> Table:
    """`names_an_image` and the titles `asked` for help to find the header. A `glance` reads the first lines of text."""
    suffix, is_windows_1252 = file.suffix.lower(), False
    if not glance and suffix not in arrow.SUFFIXES and file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file} is larger than the limit of {MAX_BYTES // 2**20} MiB for a list")
    try:
        if suffix in arrow.SUFFIXES:
            table = Table.of(arrow.as_frame(arrow.open_file(file)), file.name)
        elif suffix in (".xlsx", ".xlsm"):
            table = Table(_below_header(_sheet(file), names_an_image, asked), file.name)
        else:
            from bs4.dammit import UnicodeDammit

            with file.open("rb") as stream:
                content = b"".join(stream.readlines(GLANCE_BYTES)) if glance else stream.read()
            decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
            text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
            is_windows_1252 = encoding == "windows-1252"
            if "\0" in text or not (is_windows_1252 or encoding.startswith("utf")):
                raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8; if it is an archive, unpack it.")
            if suffix in (".json", ".jsonl", ".ndjson"):
                table = Table.of(_records(text), file.name)
                table.cells.index += 1
            else:
                table = Table(_below_header(_grid(text, names_an_image), names_an_image, asked), file.name, "line")
    except ImportError:
        raise
    except Exception as error:  # each format's reader raises its own types on a damaged file
        raise ValueError(f"{file} cannot be read as a table: {error}") from None
    table.file, table.is_windows_1252 = file, is_windows_1252
    return table


def _records(text: str) -> pd.DataFrame:
    """JSON Lines, a list of records, columns, labels by file name, or names by class or split.

    As objects: pandas would round long ids beside a null.
    """
    if not text.lstrip().startswith("["):  # the lines stay, so that an error names the right one
        text = "[" + re.sub(r"}(?=[ \t]*[\r\n]\s*{)", "},", text) + "]"
    records = json.loads(text)
    whole = records[0] if len(records) == 1 and isinstance(records[0], dict) else {}
    values = list(whole.values())
    if whole and all(map(has_image_name, whole)):
        records = [{"image": name, "label": label} for name, label in whole.items()]
    elif len(whole) == 1 and isinstance(values[0], list):  # the records, under a name
        records = values[0]
    elif whole and all(isinstance(each, list | dict) for each in values):
        columns = {key: list(each.values()) if isinstance(each, dict) else each for key, each in whole.items()}
        if all(isinstance(cell, str | int | float | None) for each in columns.values() for cell in each[:1]):
            if titles.matching(list(whole), titles.PATH):  # as pandas writes them
                return pd.DataFrame(whole, dtype=object).reset_index(drop=True)
            records = [{"image": name, "key": key} for key, names in columns.items() for name in names]
    return pd.DataFrame(records, dtype=object)


def _sheet(file: Path) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(file, "openpyxl") as workbook:  # of dropped styles
        sheets = pd.read_excel(workbook, sheet_name=None, header=None, dtype=object, na_filter=False)
        sheets = {name: _unmerged(sheet, workbook.book[name]) for name, sheet in sheets.items()}
    grids = {name: _cells(sheet).set_axis(sheet.index + 1) for name, sheet in sheets.items()}
    listing = [name for name, grid in grids.items() if any(map(_could_list, grid.head(_HEAD_ROWS).to_numpy().tolist()))]
    if len(listing) > 1:
        raise ValueError(f"the sheets {listing} each list images. Give one: data=pd.read_excel(file, sheet_name).")
    return grids[listing[0]] if listing else max(grids.values(), key=len)


def _unmerged(sheet: pd.DataFrame, stored: Any) -> pd.DataFrame:
    """A cell merged over rows is stored in the first only.

    openpyxl tells of merges only in the mode that builds every empty cell up to the last styled one: gigabytes.
    """
    from openpyxl.utils import range_boundaries

    cells = sheet.to_numpy(object, copy=True)
    with stored._get_source() as xml:
        for merged in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml.read()):
            left, top, _, bottom = range_boundaries(merged.decode())
            cells[top:bottom, left - 1 : left] = cells[top - 1 : top, left - 1 : left]
    return pd.DataFrame(cells, dtype=object)


def _could_list(row: list[str]) -> bool:
    return any(map(has_image_name, row)) or bool(
        titles.matching(row, titles.PATH) and titles.matching(row, titles.LABEL)
    )


def _grid(text: str, names_an_image: Callable[[str], bool]) -> pd.DataFrame:
    """Every cell, with each row under the number of its first line."""

    def widths(separator: str) -> list[int]:
        head = csv.reader(io.StringIO(text[:100_000], newline=""), delimiter=separator, skipinitialspace=True)
        return [len(row) for row in islice(filter(any, head), _HEAD_ROWS)]

    def even_rows(separator: str) -> int:
        return max(Counter(width for width in widths(separator) if width > 1).values(), default=0)

    separator = max("\t;,|", key=even_rows)
    if 2 * sum(width > 1 for width in widths(separator)) < even_rows(" "):
        separator, text = " ", text if '"' in text else _quoted(text, names_an_image)
    columns = range(max(widths(separator), default=0) + _SPARE_CELLS)
    options = {"sep": separator, "names": columns, "skipinitialspace": True, "skip_blank_lines": False}
    try:
        grid = pd.read_csv(io.StringIO(text, newline=None), dtype=object, na_filter=False, **options)
    except pd.errors.ParserError as error:
        if row := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise ValueError(f"line {int(row[1]) + 1} has a quote left open") from None
        raise
    grid = grid.loc[:, grid.ne("").any()]
    spans = np.ones(len(grid), int)
    if '"' in text:
        spans += grid.map(lambda cell: cell.count("\n")).sum(axis=1).to_numpy(int)
    return _cells(grid).set_axis(spans.cumsum() - spans + 1)


def _quoted(text: str, names_an_image: Callable[[str], bool]) -> str:
    """Where spaces separate the cells, file names may hold some too, and so may labels: then the rows are ragged."""
    text = re.sub("\r\n?", "\n", text)
    if any(" " in name and names_an_image(name) for name in _NAME.findall(text[:10_000])):
        text = _NAME.sub(r'"\1"', text)
    cell = r'"[^"]+"|\S+'
    rows = [row for line in text.splitlines()[:1000] if len(row := re.findall(cell, line)) > 1]
    has_more_columns = any(titles.matching(row, titles.PATH) and len(row) > 2 for row in rows[:2]) or any(
        split_of(row[-1]) in ("val", "test") for row in rows
    )
    if has_more_columns or len({len(row) for row in rows[1:]}) < 2:
        return text
    return re.sub(rf"(?m)^({cell}) +(\S.*)", r'\1 "\2"', text)


def _below_header(grid: pd.DataFrame, names_an_image: Callable[[str], bool], asked: Sequence[str]) -> pd.DataFrame:
    grid = grid[grid.ne("").any(axis=1)]
    head = {line: row for line, *row in grid.head(_HEAD_ROWS).itertuples()}
    head = {line: row for line, row in head.items() if sum(map(bool, row)) > 1} or head
    if not head:
        return pd.DataFrame()
    header, start = _find_header(head, names_an_image, asked)
    body = grid.loc[start:]
    names = head[header] if header else [""] * grid.shape[1]
    width = max(place + 1 for row in (names, *body.head(1).to_numpy()) for place, cell in enumerate(row) if cell)
    if len(long := body.index[body.iloc[:, width:].ne("").any(axis=1)]):
        raise ValueError(f"line {long[0]} has more than {width} cells: quote text that holds the separator")
    body = body[body.ne(names).any(axis=1)]  # joined lists repeat their header
    return body.iloc[:, :width].set_axis(_distinct(names[:width]), axis=1)


def _find_header(
    head: dict[int, list[str]], names_an_image: Callable[[str], bool], asked: Sequence[str]
) -> tuple[int | None, int]:
    """Its line, if there is one, and the line where the data can begin."""
    for line, row in head.items():
        if set(asked) & set(row) or (titles.matching(row, titles.PATH[:2]) and titles.matching(row, titles.LABEL[:2])):
            return line, line + 1
        if any(map(has_image_name, row)):
            break
    for is_image in has_image_name, names_an_image:
        above = None
        for line, row in head.items():
            if not titles.matching(row, titles.PATH) and any(map(is_image, filter(None, row))):
                return above, above + 1 if above else line
            above = line
    fullest = max(head, key=lambda line: (bool(titles.matching(head[line], titles.PATH)), sum(map(bool, head[line]))))
    return fullest, fullest + 1


def _distinct(names: list[str]) -> list[str]:
    """Spaces tell repeated titles apart, so that both still match a role, and neither is picked unasked."""
    seen = Counter[str]()
    distinct = []
    for place, name in enumerate(names, 1):
        distinct.append(name + " " * seen[name] if name else f"column {place}")
        seen[name] += 1
    return distinct


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    columns = (pd.Series([_cell(each) for each in column.tolist()], frame.index, object) for _, column in frame.items())
    return pd.DataFrame(dict(enumerate(columns)))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return unguard(value.strip())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict):  # Hugging Face's image
        return _cell(value.get("bytes") or value.get("path")) if "bytes" in value else str(value)
    if isinstance(value, Image.Image | Encoded | Deferred) or (
        isinstance(value, bytes) and len(value) > _SHORTEST_IMAGE
    ):
        return as_picture(value)
    if isinstance(value, np.ndarray | torch.Tensor):
        return as_picture(value) if value.ndim > 1 else _cell(value.tolist())
    if isinstance(value, list | tuple):
        return str(list(value)) if len(value) > 1 else _cell(value[0]) if value else ""
    return as_text(value)
