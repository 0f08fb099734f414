import pandas as pd
import papermill
import pytest

from dss_io.files import ROOT
from made_up import says_its_needs_first


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(name, /, **parameters):
        source = ROOT / "notebooks" / f"{name}.ipynb"
        notebook = papermill.execute_notebook(source, None, parameters, progress_bar=False, cwd=tmp_path)
        return str([cell.get("outputs") for cell in notebook.cells])

    return run


def test_own_data_demo(tmp_path, execute, capfd):
    assert "labels were flipped" in execute("own_data", out="out", finetune="false")
    assert 0.15 < pd.read_csv(tmp_path / "out/label_issues.csv").is_issue.mean() < 0.25
    assert says_its_needs_first(capfd.readouterr().err)


def test_own_data_on_a_list(tmp_path, execute, listed):
    execute("own_data", data="data/list.tsv", out=2024, backbone="pixels", label_column="label", name="my digits")
    assert "my digits" in (tmp_path / "2024/report.html").read_text(encoding="utf-8")
    assert set(pd.read_csv(tmp_path / "2024/label_issues.csv").path[:10]) < set(listed[1])


def test_own_data_refuses_a_misspelt_parameter(execute):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'data'"):
        execute("own_data", dta="photos")


def test_cleanlab_demo_also_shows_the_stored_result(tmp_path, execute, capfd):
    shown = execute("cleanlab", results_dir="results")
    assert "CIFAR-10N worst" in shown and "Birds among cats and dogs" in shown
    table = pd.read_csv(tmp_path / "results/demo/cleanlab.csv")
    assert table.loc[0, ["dss AUROC", "cleanlab AUROC"]].min() > 0.9
    assert says_its_needs_first(capfd.readouterr().err)


@pytest.mark.parametrize(("name", "count"), [("own_data", 18), ("cleanlab", 6)])
def test_help_explains_every_parameter(name, count):
    found = papermill.inspect_notebook(ROOT / "notebooks" / f"{name}.ipynb")
    assert len(found) == count and all(parameter["help"] for parameter in found.values())
