"""From the names in a table to files: paths, names without their folder, and ids without an extension."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from PIL import Image

from dss_audit.read import extras
from dss_audit.read.names import some, splits_among
from dss_io.folders import has_image_name, is_image, walk


class Ambiguous(ValueError):
    """A name fits several files."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class _File(NamedTuple):
    path: str
    folders: tuple[str, ...]  # below the root, folded
    suffix: str


class Locator:
    """Looks for a name at `start` and, if most of a column is not there, anywhere below `root`.

    Paths of another machine are tried by their ends only where the user has chosen the root.
    """

    def __init__(self, root: Path | None, is_chosen: bool = False, files: Sequence[str] | None = None) -> None:
        self.root, self._is_chosen, self._files = root, is_chosen, files

    def knows(self, name: str) -> bool:
        return bool(self._candidates(name, 0))

    def share_found(self, names: Sequence[str], start: Path, search: bool) -> float:
        """Of a sample of these names, counting each file once."""
        sample = _sample(names)
        found = {path for name in sample if os.path.isfile(path := literal(name, start))}  # noqa: PTH113
        if search and 2 * len(found) <= len(sample):
            dropped = self._parts_to_drop(sample)
            found |= {files[0].path for name in sample if (files := self._candidates(name, dropped))}
        return len(found) / max(1, len(sample))

    def find(self, names: Sequence[str], start: Path, labels: Sequence[str], splits: Sequence[str]) -> list[str | None]:
        """Where a name fits several files, its row's split or label may tell them apart."""
        paths = [literal(name, start) for name in names]
        found: list[str | None] = [path if os.path.isfile(path) else None for path in paths]  # noqa: PTH113
        missing = [row for row, path in enumerate(found) if path is None]
        if 2 * len(missing) < len(names):  # a file of that name elsewhere would be another image
            folders = {Path(paths[row]).parent for row in missing}
            beside = {_folded(path): path for path in images_in(folders)}
            for row in missing:
                found[row] = beside.get(_folded(paths[row]))
            return found
        dropped = self._parts_to_drop(_sample(names))
        options = {row: self._candidates(names[row], dropped) for row in missing}
        self._narrow(options, labels, splits)
        for row, files in options.items():
            if len(files) > 1:
                raise Ambiguous(
                    f"{names[row]!r} could be {some(file.path for file in files)}. "
                    "Name the folder of the images with image_root, or give whole file names.",
                    [file.path for file in files],
                )
            found[row] = files[0].path if files else None
        return found

    def _narrow(self, options: dict[int, list[_File]], labels: Sequence[str], splits: Sequence[str]) -> None:
        folders = {file.folders for files in options.values() for file in files}
        named = splits_among({name for folder in folders for name in folder})
        split_at = {folder: next((named[name] for name in folder if name in named), None) for folder in folders}
        for row, files in options.items():
            wanted = splits[row] or "train"
            if len(files) > 1:
                files = [file for file in files if split_at[file.folders] == wanted] or files
                files = [file for file in files if _folded(labels[row]) in file.folders] or files
                files = [file for file in files if file.suffix in Image.registered_extensions()] or files  # not DICOM
            options[row] = files
        # A folder that has a file for every name wins over those that have some.
        counts = Counter(folder for files in options.values() for folder in {file.folders for file in files})
        whole = [folder for folder, count in counts.items() if count == sum(map(bool, options.values()))]
        # Ids often start again in each split, so one that is missing from its own folder is not the other's.
        in_own = Counter(
            splits[row] for row, files in options.items() if files and split_at[files[0].folders] == splits[row]
        )
        sizes = Counter(splits)
        for row, files in options.items():
            if len(whole) == 1:
                options[row] = [file for file in files if file.folders == whole[0]]
            elif in_own[splits[row]] > 0.9 * sizes[splits[row]]:
                options[row] = [file for file in files if split_at[file.folders] in (splits[row], None)]

    def _parts_to_drop(self, sample: Sequence[str]) -> int:
        """How many leading folders of the names lie above the root, or existed only where the table was made."""
        for count in range(max((name.replace("\\", "/").count("/") for name in sample), default=0) + 1):
            if 2 * sum(bool(self._candidates(name, count)) for name in sample) > len(sample):
                return count
        return 0

    def _candidates(self, name: str, dropped: int) -> list[_File]:
        if not self._is_chosen and re.match(r"[/\\~]|\w+:[/\\]", name):
            return []
        *folders, last = _folded(name.replace("\\", "/")).split("/")
        ending = tuple(folder for folder in folders[dropped:] if folder not in (".", ".."))
        stem, suffix = _stem_and_suffix(last)
        files = [file for file in self._by_stem.get(stem, ()) if not ending or file.folders[-len(ending) :] == ending]
        exact = [file for file in files if _folded(file.path).endswith(os.sep + last + ("" if suffix else file.suffix))]
        if not files and unquote(name) != name:  # from a URL
            return self._candidates(unquote(name), dropped)
        return exact or files

    @cached_property
    def _by_stem(self) -> dict[str, list[_File]]:
        index, folders = defaultdict(list), {}
        if self.root is not None:
            if (files := self._files) is None:
                files = list(filter(is_image, walk(self.root, [])))
                files = sorted(set(files) - extras.repeats(files))
            for path in files:
                folder, name = os.path.split(path)
                if folder not in folders:
                    folders[folder] = tuple(map(_folded, Path(folder).relative_to(self.root).parts))
                stem, suffix = _stem_and_suffix(_folded(name))
                index[stem].append(_File(path, folders[folder], suffix))
        return index


def literal(name: str, start: Path) -> str:
    """On strings, since pathlib would take most of the time that a large table needs."""
    return os.path.normpath(os.path.join(start, os.path.expanduser(name.replace("\\", "/"))))  # noqa: PTH111, PTH118


def images_in(folders: Iterable[Path]) -> list[str]:
    """Directly in them."""
    found = []
    for folder in sorted(folders):
        _, _, names = next(os.walk(folder), (None, None, []))
        found += [f"{folder}{os.sep}{name}" for name in sorted(names) if has_image_name(name) and name[0] != "."]
    return found


def _sample(names: Sequence[str]) -> list[str]:
    return [name for name in names[:: len(names) // 200 + 1] if name]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _stem_and_suffix(name: str) -> tuple[str, str]:
    """Spreadsheets drop an id's leading zeros, and pandas may add `.0`."""
    stem = name.rpartition(".")[0] if has_image_name(name) else name
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", stem)
    return number[1] if number else stem, name[len(stem) :]
