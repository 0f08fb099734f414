"""The paper's statements, tested on records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from dss.report.results import Cell, Finding, Results, escape, show
from dss.report.tables import markdown


@dataclass(frozen=True)
class Claim:
    """`test` says whether the claim holds and gives the numbers. It sees the seeds that all `cells` have finished."""

    text: str
    cells: Sequence[Cell]
    test: Callable[[Results], tuple[bool, str]]


def ordering(text: str, cells: Sequence[Cell], metric: str = "test_accuracy", rule: str | None = None) -> Claim:
    """The claim that the mean of `metric` rises from each cell to the next."""

    def test(results: Results) -> tuple[bool, str]:
        means = [results.mean(cell, metric, rule) for cell in cells]
        evidence = ", ".join(f"{cell[0]} {mean:.2f}" for cell, mean in zip(cells, means, strict=True))
        return all(lower < higher for lower, higher in pairwise(means)), evidence

    return Claim(text, cells, test)


def gain(text: str, before: Cell, after: Cell, above: float = 0) -> Claim:
    """The claim that mean test accuracy rises by more than `above` points from one cell to the other."""

    def test(results: Results) -> tuple[bool, str]:
        first, second = results.mean(before), results.mean(after)
        return round(second - first, 6) > above, f"{first:.2f} → {second:.2f} ({second - first:+.2f})"

    return Claim(text, [before, after], test)


def verdict(holds: bool | None, is_paper: bool) -> str:
    if holds is None:
        return "not run"
    if is_paper:
        return "reproduced" if holds else "not reproduced"
    return "holds in this run" if holds else "does not hold in this run"


def claims(results: Results, statements: Sequence[Claim], labelled: bool = False) -> None:
    """Test the claims and show the verdicts, under the results' label if `labelled`."""
    rows = []
    for claim in statements:
        holds: bool | None = None
        evidence = "–"
        if all(results.finished(cell) for cell in claim.cells):
            outcome, evidence = claim.test(common := results.on_common_seeds(claim.cells))
            holds = bool(outcome)
            if any(len(results.records[cell]) > len(common.finished(cell)) for cell in claim.cells):
                evidence += f"; of seed {', '.join(map(str, common.seeds(claim.cells[0])))} only"
        elif all(results.records[cell] for cell in claim.cells):
            holds, evidence = False, "diverged"
        results.findings.append(Finding(claim.text, "claimed", evidence, holds, tuple(claim.cells)))
        rows.append({"The paper's claim": claim.text, "Ours": evidence, "Verdict": verdict(holds, results.is_paper)})
    if results.stem is not None or any(results.records.values()):  # else the table or figure has said "not run"
        show(f"**{escape(results.label)}**\n\n" * labelled + markdown(pd.DataFrame(rows)))
