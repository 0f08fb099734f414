"""A grid's records, and showing things in a notebook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from dss.config import SYNTHETIC_NOISE, Config
from dss.files import atomic_write
from dss.records import Record

Cell = tuple[str, str]
"""(row, column): a method and a benchmark."""


@dataclass(frozen=True)
class Finding:
    """A table cell or a claim, set against the paper. `holds` is None where it was not run."""

    subject: str
    published: str
    ours: str
    holds: bool | None
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Results:
    name: str
    label: str  # what kind of run this is; it stands on every table and figure
    is_paper: bool
    configs: dict[Cell, Config]
    records: dict[Cell, list[Record]]  # one per seed that is stored
    stem: Path | None  # where files go, less their ending; None writes none
    findings: list[Finding] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)

    def finished(self, cell: Cell) -> list[Record]:
        return [record for record in self.records.get(cell, []) if record.status == "finished"]

    def scores(self, cell: Cell, metric: str = "test_accuracy", rule: str | None = None) -> np.ndarray:
        """One per finished seed."""
        return np.array([record.score(metric, rule) for record in self.finished(cell)])

    def mean(self, cell: Cell, metric: str = "test_accuracy", rule: str | None = None) -> float:
        return float(self.scores(cell, metric, rule).mean())

    def curves(self, cell: Cell, metric: str) -> np.ndarray:
        """[finished seeds, epochs]."""
        return np.array([record.curve(metric) for record in self.finished(cell)])

    def seeds(self, cell: Cell) -> list[int]:
        return [record.config["seed"] for record in self.finished(cell)]

    def on_common_seeds(self, cells: Sequence[Cell]) -> "Results":
        """Without the seeds that only some of these cells have: each seed draws its own noise, so it must be in all.

        Cells with no finished run do not count. Where the others share no seed, nothing is dropped.
        """
        seeds = [set(self.seeds(cell)) for cell in cells if self.finished(cell)]
        if not seeds or not (common := set.intersection(*seeds)):
            return self
        kept = {
            cell: [record for record in self.finished(cell) if record.config["seed"] in common]
            for cell in cells
            if self.finished(cell)
        }
        return replace(self, records=self.records | kept)

    def heading(self, cell: Cell) -> str:
        """The cell's column, or what stands in for it in the demo."""
        config = self.configs.get(cell)
        if config is None or not self.is_demo:
            return cell[1]
        noise = f"{config.noise_rate:.0%} {config.noise}" if config.noise in SYNTHETIC_NOISE else "no"
        return f"{config.dataset}, {noise} noise (for {cell[1]})"

    @property
    def is_demo(self) -> bool:
        return any(config.dataset.startswith("digits") for config in self.configs.values())

    def write(self, ending: str, content: bytes | str) -> None:
        if self.stem is not None:
            atomic_write(path := self.stem.with_name(self.stem.name + ending), content)
            self.written.append(path)


def show(markdown: str) -> None:
    from IPython.display import display

    display({"text/markdown": markdown, "text/plain": markdown}, raw=True)


def escape(text: object) -> str:
    """Text that stays text in Markdown."""
    return re.sub(r"([\\`*\[\]<>|$&]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))
