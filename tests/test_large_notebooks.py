import shlex
import subprocess
import sys

import nbformat
import pandas as pd
import papermill
import pytest

import dss
import made_up
import web_trees
from dss import recipes
from dss.records import Store
from dss_io.files import ROOT

SMALL = {"pretrained": False, "image_size": 32, "epochs": 2, "warmup": 1, "batch_size": 25}


def run(name, folder, **parameters):
    """The Markdown that the notebook shows."""
    parameters |= {"results_dir": str(folder), "data_dir": str(folder / "data"), "device": "cpu"}
    path = ROOT / "notebooks" / f"{name}.ipynb"
    notebook = papermill.execute_notebook(path, folder / "out.ipynb", parameters, progress_bar=False)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("data", {}).get("text/markdown", "") for output in outputs)


def test_table5_end_to_end_on_jpeg_trees(tmp_path):
    for write in web_trees.clothing1m, web_trees.webvision, web_trees.ilsvrc:
        write(tmp_path / "data")
    shown = run("table5", tmp_path, profile="paper", overrides=SMALL | {"backbone": "timm:test_resnet"})
    table = pd.read_csv(tmp_path / "paper" / "table5-overridden.csv").set_index(["benchmark", "method"])
    assert len(table) == 9 and table["mean"].notna().all()
    store = Store(tmp_path / "paper" / "overridden")
    records = [store.read(path.stem) for path in store.records.glob("*.json")]
    (webvision,) = [record for record in records if record.key.startswith("webvision-web-base-mda-ccs")]
    assert len(records) == 6
    assert table["mean"]["ILSVRC12", "DSS+"] == webvision.metrics["ilsvrc12_accuracy"][-1]
    assert "Not a reproduction" in shown and "36 / 14" in shown and "ILSVRC12 top-5" in shown


def test_table5_names_missing_data_before_any_run_trains(tmp_path):
    web_trees.clothing1m(tmp_path / "data")
    with pytest.raises(papermill.PapermillExecutionError, match=r"webvision .* is missing"):
        run("table5", tmp_path, profile="paper", overrides=SMALL | {"backbone": "timm:test_resnet"})
    assert not list(tmp_path.glob("paper/*/*/*"))


def test_table5_demo_gives_no_figure_for_ilsvrc12(tmp_path, capfd):
    run("table5", tmp_path, overrides="epochs=2,train_size=300")
    assert made_up.says_its_needs_first(capfd.readouterr().err)
    table = pd.read_csv(tmp_path / "demo" / "table5.csv")
    assert len(table) == 6 and table["mean"].notna().all() and not table["benchmark"].str.contains("ILSVRC12").any()


def test_clip_on_another_data_set(tmp_path, capfd):
    web_trees.clothing1m(tmp_path / "data")
    overrides = SMALL | {"backbone": "timm:test_vit"}
    shown = run("clip", tmp_path, profile="paper", benchmark="clothing1m", overrides=overrides)
    assert made_up.says_its_needs_first(capfd.readouterr().err)
    table = pd.read_csv(tmp_path / "paper" / "clip-clothing1m-overridden.csv")
    assert table["method"].tolist() == ["CE", "BASE", "BASE+MDA", "DSS"] and table["mean"].notna().all()
    (command,) = [line for line in shown.splitlines() if line.startswith("papermill")]  # none for a laptop
    assert shlex.split(command)[-3:] == ["-p", "benchmark", "Clothing1M"]


@pytest.mark.parametrize("name", ["clip", "table5"])
def test_drawing_needs_neither_torch_nor_data(name, tmp_path):
    cells = [cell for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells if cell.cell_type == "code"]
    parameters = f"profile, overrides, train, results_dir = 'short', 'cpu', False, {str(tmp_path)!r}"
    sources = [cells[0].source, parameters, *(cell.source for cell in cells[1:])]
    script = "\n".join([*sources, "import sys; assert 'torch' not in sys.modules"])
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert not list(tmp_path.iterdir())


def test_a_partial_copy_is_never_stored_as_the_papers_run(tmp_path):
    web_trees.clothing1m(tmp_path)
    with pytest.raises(ValueError, match="needs the whole of clothing1m"):
        dss.run_grid([recipes.dss_plus("Clothing1M", mda=False, seed=2)], tmp_path, data_dir=tmp_path, device="cpu")
