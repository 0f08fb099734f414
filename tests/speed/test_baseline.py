import pandas as pd
import papermill
import pytest
import torch

import made_up
import tiny
from dss.config import Config
from dss.train.run import Run
from dss_io.files import ROOT
from dss_paper.timing.baseline import Baseline


@pytest.mark.parametrize("changes", [{}, {"consistency_weight": 1, "consistency_selected_only": True}])
def test_on_the_same_batches_the_baseline_trains_the_same_network(changes):
    config, benchmark = (
        Config(width=4, batch_size=20, epochs=3, warmup=1, lr_drops=(2,), **changes),
        tiny.colour_benchmark(),
    )
    run, baseline = Run(config, benchmark, tiny.CPU), Baseline(config, benchmark, tiny.CPU)
    baseline.networks[0].to(memory_format=torch.channels_last).layout = torch.channels_last  # the same kernels
    (learner,) = run.learners
    for epoch in range(3):
        learner.epoch = epoch
        batches = learner.objective.batches(learner)
        baseline.train_loader = [
            [batch[name] for name in ("indices", "weak", "strong") if name in batch] for batch in batches
        ]
        accuracies = baseline.train_epoch()
    learner.epoch = 0
    tiny.train(run)
    torch.testing.assert_close(
        baseline.networks[0].state_dict(), run.learners[0].network.state_dict(), rtol=0, atol=1e-5
    )
    assert torch.equal(baseline.selections[0].selected, run.learners[0].dss.selected)
    assert accuracies[-1] == pytest.approx(run.metrics[-1]["test_accuracy"])


def test_on_features_the_baseline_learns_as_ours_does(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    torch.manual_seed(0)
    run = tiny.digits_run(tiny.DSS.but(features="pixels", image_size=8, train_size=None, test_size=None, depth=1))
    baseline = Baseline(run.config, run.splits, tiny.CPU)
    *_, last = (baseline.train_epoch() for _ in range(run.config.epochs))
    assert last[-1] == pytest.approx(tiny.train(run).metrics[-1]["test_accuracy"], abs=4) and last[-1] > 70


def test_the_speed_notebook_times_both_sides(tmp_path, capfd):
    overrides = {"train_size": 70, "batch_size": 8, "epochs": 2, "test_size": 8}
    parameters = {
        "results_dir": str(tmp_path),
        "only": "contrastive,Input,Own data",
        "overrides": overrides,
        "device": "cpu",
    }
    papermill.execute_notebook(
        ROOT / "notebooks" / "speed.ipynb", tmp_path / "out.ipynb", parameters, progress_bar=False
    )
    assert made_up.says_its_needs_first(capfd.readouterr().err)
    table = pd.read_csv(tmp_path / "demo" / "speed-overridden.csv")
    assert table["Case"].str.split().str[0].tolist() == ["DSS+", "Input:", "Input:", "Own", "Own"]
    assert table.loc[4, "Baseline (s)"] == table.loc[3, "Baseline (s)"] and not list(tmp_path.rglob("*unfinished*"))
    assert table.loc[0].notna().all()
