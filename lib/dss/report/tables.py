"""Our accuracies beside the published ones, as CSV, Markdown and LaTeX."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dss.report.published import PUBLISHED, TOLERANCE
from dss.report.results import Cell, Finding, Results, escape, show

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "λ": r"$\lambda$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
}
_LATEX |= {special: "\\" + special for special in "&%$#_{}"}


def table(results: Results, metrics: Mapping[str, str] | None = None) -> None:
    """Show and write the table. `metrics` names the metric of each column that is not plain test accuracy."""
    published = PUBLISHED.get(results.name, {})
    cells = [*(cell for cell in published if cell not in results.configs), *results.configs]
    columns = list(dict.fromkeys(column for _, column in cells))
    headings = {cell[1]: results.heading(cell) for cell in results.configs}
    rows = []
    for cell in sorted(cells, key=lambda cell: columns.index(cell[1])):
        metric = (metrics or {}).get(cell[1], "test_accuracy")
        scores, last = pd.Series(results.scores(cell, metric)), pd.Series(results.scores(cell, metric, "last"))
        diverged = len(results.records.get(cell, [])) - len(scores)
        reference, reference_std = published.get(cell, (np.nan, np.nan))
        printed = _printed(published, cell)
        state = "published only" if cell not in results.configs else "diverged" if diverged else "not run"
        ours = (
            state if scores.empty else _spread(scores.mean(), scores.std()) + f" ({diverged} diverged)" * bool(diverged)
        )
        rows.append(
            {
                "benchmark": headings.get(cell[1], cell[1]),
                "method": cell[0],
                "mean": scores.mean(),
                "std": scores.std(),
                "seeds": len(scores),
                "diverged": diverged,
                "last_epoch": last.mean(),
                "last_ten": pd.Series(results.scores(cell, metric, "last10")).mean(),
                "published": reference,
                "published_std": reference_std,
                "difference": np.nan if results.is_demo else scores.mean() - reference,  # other data: no comparison
                "ours": ours,
                "printed": printed,
                "run": results.label,
            }
        )
        if cell in published and cell in results.configs:
            close = not diverged and bool(round(abs(scores.mean() - reference), 2) <= TOLERANCE)
            holds = close if results.records[cell] else None
            results.findings.append(Finding(", ".join(cell), printed, ours, holds, (cell,)))
    frame = pd.DataFrame(rows)
    readable = pd.DataFrame(
        {
            "Benchmark": frame["benchmark"].mask(frame["benchmark"].duplicated(), ""),
            "Method": frame["method"],
            "Ours (%)": frame["ours"],
            "Seeds": frame["seeds"].map(lambda count: count or "–"),
            "Published (%)": frame["printed"],
            "Difference": frame["difference"].map(lambda points: "–" if np.isnan(points) else f"{points:+.2f}"),
        }
    )
    publish(results, readable, frame.drop(columns=["ours", "printed"]).round(4))


def epoch_choice(results: Results) -> None:
    """Show how the finished cells' test accuracy depends on the epoch that it is read at."""
    rules = {"Best validation epoch": "best_val", "Last epoch": "last", "Mean of the last ten": "last10"}
    rows = []
    for cell, config in results.configs.items():
        if results.finished(cell):
            row = {"Benchmark": results.heading(cell), "Method": cell[0]} | dict.fromkeys(rules, "–")
            for heading, rule in rules.items():
                if rule != "best_val" or config.reported == rule:
                    scores = pd.Series(results.scores(cell, rule=rule))
                    row[heading] = _spread(scores.mean(), scores.std())
            rows.append(row)
    if rows:
        frame = pd.DataFrame(rows)
        frame["Benchmark"] = frame["Benchmark"].mask(frame["Benchmark"] == frame["Benchmark"].shift(), "")
        show(f"**{escape(results.label)}**\n\n{markdown(frame)}")


def publish(results: Results, readable: pd.DataFrame, data: pd.DataFrame | None = None) -> None:
    """Show any table under the results' label and write it; `data`, if given, is what the CSV file holds."""
    page = f"**{escape(results.label)}**\n\n{markdown(readable)}\n"
    show(page)
    results.write(".md", page)
    results.write(".tex", latex(readable, results.label))
    data = (readable if data is None else data).map(_inert)
    results.write(".csv", data.to_csv(index=False, lineterminator="\n"))


def markdown(frame: pd.DataFrame) -> str:
    lines = [frame.columns, ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(escape, line))} |" for line in lines)


def latex(frame: pd.DataFrame, caption: str) -> str:
    """Needs the booktabs package."""

    def text(value: object) -> str:
        return re.sub(".", lambda match: _LATEX.get(match[0], match[0]), " ".join(str(value).split()))

    return frame.map(text).rename(columns=text).to_latex(index=False, caption=text(caption), escape=False)


def _inert(value: object) -> object:
    """Keeps a spreadsheet from taking a name for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@")) else value


def _spread(mean: float, std: float) -> str:
    return f"{mean:.2f}" if np.isnan(std) else f"{mean:.2f} ± {std:.2f}"


def _printed(published: Mapping[Cell, tuple[float, float]], cell: Cell) -> str:
    """With as many decimals as its row was published with."""
    if cell not in published:
        return "–"
    row = [
        value for (method, _), pair in published.items() if method == cell[0] for value in pair if not np.isnan(value)
    ]
    decimals = 1 if all(round(value, 1) == value for value in row) else 2
    return " ± ".join(f"{value:.{decimals}f}" for value in published[cell] if not np.isnan(value))
