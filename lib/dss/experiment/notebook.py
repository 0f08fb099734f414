"""The contract of the experiment notebooks: their parameters in, their results out. See docs/parameters.md."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from dss import recipes
from dss.config import Config
from dss.experiment.estimate import describe_time
from dss.experiment.grid import run_grid
from dss.files import ROOT, folder_or_default
from dss.parameters import notebook_parameters, refuse_unknown
from dss.records import Store, record_key
from dss.report.results import Cell, Results, escape, show

_PARAMETERS = {
    "profile": recipes.Profile,
    "seeds": tuple[int, ...],
    "only": tuple[str, ...] | None,
    "train": bool,
    "overrides": Any,
    "data_dir": Path | None,
    "results_dir": Path | None,
    "device": str | None,
    "minutes": float | None,
    "scheduler": str | None,
}


class Experiment:
    """Made from a notebook's `globals()`; `extra` gives the types of any parameters of its own."""

    def __init__(self, name: str, namespace: Mapping[str, Any], **extra: Any) -> None:
        self.name = name
        self.parameters = notebook_parameters(namespace, _PARAMETERS | extra)
        self._own = {name: self.parameters[name] for name in extra if self.parameters[name] is not None}
        self.profile: recipes.Profile = self.parameters["profile"]
        self.seeds = tuple(dict.fromkeys(self.parameters["seeds"]))
        self.overrides = parse_overrides(self.parameters["overrides"])
        self.data_dir = folder_or_default(self.parameters["data_dir"], "data")
        self.results_dir = folder_or_default(self.parameters["results_dir"], "results")
        self.results: list[Results] = []
        if not self.seeds:
            raise ValueError("seeds must name at least one seed, such as 1 or 1,2,3")

    def run(self, grid: Mapping[Cell, Config], suffix: str = "") -> list[Results]:
        """Train what `grid`, {(row, column): paper config}, lacks at the chosen profile.

        Returns those results and then, unless they are the same, the stored paper-profile ones.
        `suffix` joins the names of the files written, where a notebook's own parameter changes the grid.
        """
        configs = {cell: self._adapt(config) for cell, config in grid.items()}
        wanted = [
            configs[cell].but(seed=seed) for seed in self.seeds for cell in choose_cells(grid, self.parameters["only"])
        ]
        # Runs with overrides of one's own stay out of the committed folders, and every variant has its own file names.
        variant = (
            "" if not self.overrides or self.profile == "demo" else "cpu" if self.overrides == "cpu" else "overridden"
        )
        folder = self.results_dir / self.profile
        records_home = folder / "overridden" if variant == "overridden" else folder
        if self.parameters["train"]:
            options = {name: self.parameters[name] for name in ("data_dir", "device", "minutes", "scheduler")}
            if self.profile == "demo" and options["device"] in (None, "auto"):
                options["device"] = "cpu"  # it would finish before a GPU had compiled it
            run_grid(wanted, records_home, **options)
        is_paper = self.profile == "paper" and not self.overrides
        stem = folder / "-".join(filter(None, [self.name, suffix, variant]))
        label = _PAPER_LABEL if is_paper else self._label(list(configs.values()))
        self.results = [_collect(self.name, label, is_paper, configs, self.seeds, [records_home], stem)]
        if not is_paper:
            homes, seeds = [self.results_dir / "paper", ROOT / "results" / "paper"], sorted({*self.seeds, *range(1, 6)})
            self.results.append(_collect(self.name, f"Stored results. {_PAPER_LABEL}", True, grid, seeds, homes, None))
        return self.results

    def command(self, only: Sequence[str] = ()) -> str:
        """For the paper profile."""
        words = ["papermill", f"notebooks/{self.name}.ipynb", f"results/{self.name}.ipynb", "-p", "profile", "paper"]
        words += [word for name, value in self._own.items() for word in ("-p", name, str(value))]
        return shlex.join([*words, *(["-p", "only", ",".join(only)] if only else [])])

    def show_full_run(self) -> None:
        """The closing lines of a notebook."""
        configs = {record_key(config): config for config in self.results[-1].configs.values()}
        show(
            f"The full run:\n\n```sh\n{self.command()}\n```\n\n"
            f"One seed is {len(configs)} runs: {describe_time(configs.values())} (estimates). "
            "It resumes where it stopped. For the paper's five seeds, add `-p seeds 1,2,3,4,5`."
        )
        if written := self.results[0].written:
            show("Written: " + ", ".join(escape(path.relative_to(self.results_dir).as_posix()) for path in written))

    def _adapt(self, config: Config) -> Config:
        config = recipes.at_profile(config, self.profile)
        return recipes.for_cpu(config) if isinstance(self.overrides, str) else config.but(**self.overrides)

    def _label(self, configs: list[Config]) -> str:
        kind = {
            "demo": "Demo on stand-in data with a small network",
            "short": "Shortened run on the real benchmark",
            "paper": "Changed protocol",
        }[self.profile]
        changed = recipes.cpu_changes(configs[0]) if isinstance(self.overrides, str) else self.overrides
        values = {
            name: dict.fromkeys(str(getattr(config, name)).strip("(,)") for config in configs) for name in changed
        }
        listed = ", ".join(f"{name}={'/'.join(texts)}" for name, texts in values.items())
        return f"{kind}{f', overridden with {listed}' if listed else ''}. Not a reproduction."


_PAPER_LABEL = "Paper profile: the published protocol."


def _collect(
    name: str,
    label: str,
    is_paper: bool,
    configs: Mapping[Cell, Config],
    seeds: Sequence[int],
    homes: Sequence[Path],
    stem: Path | None,
) -> Results:
    stores = [Store(home) for home in homes]
    records = {}
    for cell, config in configs.items():
        found = (next(filter(None, (store.find(config.but(seed=seed)) for store in stores)), None) for seed in seeds)
        records[cell] = list(filter(None, found))
    return Results(name, label, is_paper, dict(configs), records, stem)


def parse_overrides(value: Any) -> dict[str, Any] | str:
    """A mapping, its YAML or JSON text, `a=1,b=2`, or `cpu`."""
    if isinstance(value, str):
        text = value.strip()
        if text.lower() == "cpu":
            return "cpu"
        pairs = [pair.split("=", 1) for pair in re.split(r"[,\s]+(?=\w+\s*=)", text)]
        if all(len(pair) == 2 for pair in pairs) and not text.startswith("{"):
            value = {name.strip(): setting.strip() for name, setting in pairs}
        else:
            try:
                value = yaml.safe_load(text)
            except yaml.YAMLError:
                value = text
    if not isinstance(value, Mapping | None):
        raise ValueError(f"overrides must look like epochs=20,train_size=5000, or be cpu; not {value!r}")
    if value and "seed" in value:
        raise ValueError("seed is no override: use the parameter seeds")
    return dict(value or {})


def choose_cells(grid: Mapping[Cell, Config], only: Sequence[str] | None) -> list[Cell]:
    """The cells in the named rows and the named columns. A name is a whole heading or, failing that, a word of one."""
    headings = list(dict.fromkeys(heading for cell in grid for heading in cell))

    def plain(text: str) -> str:
        return re.sub(r"[\s%]", "", text.lower())

    named = set()
    for name in only or ():
        matches = [heading for heading in headings if plain(heading) == plain(name)]
        matches = matches or [heading for heading in headings if plain(name) in map(plain, heading.split())]
        if not matches:
            refuse_unknown("row or column in only:", [name], headings)
        named.update(matches)
    rows, columns = ({cell[axis] for cell in grid} & named for axis in (0, 1))
    cells = [(row, column) for row, column in grid if (not rows or row in rows) and (not columns or column in columns)]
    if not cells:
        raise ValueError(f"only={','.join(only or ())} leaves nothing to run: those rows and columns share no cell")
    return cells
