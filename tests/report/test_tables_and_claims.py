import pandas as pd
import pytest

import made_up
from dss import report
from dss.config import Config
from dss.report.claims import verdict
from dss.report.tables import publish

GMM, MDA = ("GMM", "C10N"), ("GMM+MDA", "C10N")  # published: 86.6 and 86.8


def results(scores, folder=None, config=None):
    """`scores` is {cell: {seed: accuracy}}, with None for a diverged run."""
    config = config or Config(epochs=12, warmup=2)
    records = {
        cell: [
            made_up.record(config.but(seed=seed), score or 0, "diverged" if score is None else "finished")
            for seed, score in by_seed.items()
        ]
        for cell, by_seed in scores.items()
    }
    return report.Results("table3", "A label.", True, dict.fromkeys(scores, config), records, folder and folder / "t")


def test_a_table_gives_mean_spread_seeds_and_difference(tmp_path):
    report.table(results({GMM: {1: 86.0, 2: 88.0, 3: None}, MDA: {}}, tmp_path))
    page = (tmp_path / "t.md").read_text()
    assert "| GMM | 87.00 ± 1.41 (1 diverged) | 2 | 86.6 ± 0.3 | +0.40 |" in page
    assert "| GMM+MDA | not run | – | 86.8 ± 0.4 | – |" in page
    assert all("A label." in (tmp_path / f"t.{ending}").read_text() for ending in ("md", "tex", "csv"))


def test_all_three_epoch_rules_are_reported(tmp_path, capsys):
    ours = results({GMM: {}}, tmp_path)
    ours.records[GMM].append(made_up.record(ours.configs[GMM], range(12), val_accuracy=[0, 0, 0, 9] + [0] * 8))
    report.table(ours)
    report.epoch_choice(ours)
    row = pd.read_csv(tmp_path / "t.csv").query("seeds > 0").iloc[0]
    assert row[["mean", "last_epoch", "last_ten"]].tolist() == [3, 11, 6.5]
    assert "| 3.00 | 11.00 | 6.50 |" in capsys.readouterr().out


def test_a_demo_is_never_subtracted_from_a_published_value(tmp_path):
    report.table(results({GMM: {1: 86.0}}, tmp_path, Config(dataset="digits10")))
    row = pd.read_csv(tmp_path / "t.csv").query("seeds > 0").iloc[0]
    assert pd.isna(row["difference"])
    assert row["benchmark"].startswith("digits10")


@pytest.mark.parametrize(
    ("scores", "holds"),
    [({1: 87.3}, True), ({1: 87.31}, False), ({1: 85.8}, False), ({1: 86.6, 2: None}, False), ({}, None)],
)
def test_a_cell_is_reproduced_within_the_tolerance(scores, holds):
    report.table(ours := results({GMM: scores}))
    assert [finding.holds for finding in ours.findings] == [holds]


@pytest.mark.parametrize(
    ("before", "after", "holds", "evidence"),
    [
        ({1: 80}, {1: 81}, True, "80.00 → 81.00 (+1.00)"),
        ({1: 80}, {1: 80}, False, "80.00 → 80.00 (+0.00)"),
        ({1: 80}, {1: 79, 2: 99}, False, "80.00 → 79.00 (-1.00); of seed 1 only"),
        ({1: 80}, {2: 81}, True, "80.00 → 81.00 (+1.00)"),
        ({1: 80}, {1: None}, False, "diverged"),
        ({1: 80}, {}, None, "–"),
    ],
)
def test_a_gain_is_judged_on_common_seeds(before, after, holds, evidence):
    report.claims(ours := results({GMM: before, MDA: after}), [report.gain("MDA helps", GMM, MDA)])
    assert [(finding.holds, finding.ours) for finding in ours.findings] == [(holds, evidence)]


def test_only_the_paper_profile_reproduces():
    assert [verdict(holds, True) for holds in (True, False, None)] == ["reproduced", "not reproduced", "not run"]
    assert not any("reproduced" in verdict(holds, False) for holds in (True, False, None))


def test_names_stay_text(tmp_path):
    publish(results({}, tmp_path), pd.DataFrame({"Method": [r"=1|<b> & 5% \input{x}"]}))
    assert r"| =1\|\<b\> \& 5% \\input{x} |" in (tmp_path / "t.md").read_text()
    assert r"=1$|$$<$b$>$ \& 5\% \textbackslash{}input\{x\}" in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "t.csv").read_text().splitlines()[1].startswith("'=1")
