"""The CIFAR notebooks and the walkthroughs, as papermill runs them."""

import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import papermill
import pytest
from click.testing import CliRunner
from papermill.cli import papermill as papermill_command
from PIL import Image

import made_up
from dss_io.files import ROOT

TABLES = {
    "table2": 12,
    "table3": 18,
    "table4": 9,
    "table6": 10,
    "main_results": 28,
    "baselines": 20,
}  # the cells that are trained
FIGURES = ["figure1", "figure2", "figure3", "figure4"]
EXPERIMENTS = ["table1", *TABLES, *FIGURES]
WALKTHROUGHS = {
    "walkthrough1_mda": {"seeds": "1", "epochs": 2},
    "walkthrough2_ccs": {"seed": 2},
    "walkthrough3_dss_plus": {"results_dir": "absent"},
    "walkthrough4_your_loop": {"seeds": "1", "epochs": 2},
}
UNTRAINED = ["table1", "walkthrough3_dss_plus"]
CONTRACT = [
    "profile",
    "seeds",
    "only",
    "train",
    "overrides",
    "data_dir",
    "results_dir",
    "device",
    "minutes",
    "scheduler",
    "keep",
]
TINY = "epochs=5,warmup=4,width=16,train_size=300,test_size=100"


def source(name):
    return ROOT / "notebooks" / f"{name}.ipynb"


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.fixture
def execute(tmp_path, monkeypatch, capfd):
    def run(name, **parameters):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)  # with it, a kernel handles stderr differently
        notebook = papermill.execute_notebook(source(name), None, parameters, progress_bar=False, cwd=tmp_path)
        assert [output.text for output in outputs(notebook) if output.get("name") == "stderr"] == []
        assert made_up.says_its_needs_first(capfd.readouterr().err) == (name not in UNTRAINED)
        return notebook

    return run


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_trained_and_written(name, execute, tmp_path):
    parameters, cells = {"overrides": TINY, "results_dir": "out"}, TABLES[name]
    if name == "table3":  # with walkthrough 4's selector, saved as it tells the reader to
        (cell,) = [c for c in made_up.code_cells("walkthrough4_your_loop") if c["source"].startswith("class Margin")]
        (tmp_path / "margin.py").write_text(f"import torch\n{cell['source']}")
        parameters["selector"], cells = "margin.py:Margin", cells + 6
    execute(name, **parameters)

    folder = tmp_path / "out" / "demo"
    table = pd.read_csv(folder / f"{name}.csv").dropna(subset="mean")
    assert len(table) == cells == len(list(folder.glob("records/*.json")))
    assert table["mean"].between(0, 100).all()
    assert table[["published", "difference"]].isna().all(axis=None)
    for ending in "csv", "md", "tex":
        assert "Not a reproduction" in (folder / f"{name}.{ending}").read_text()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["demo"]


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_is_trained_drawn_and_redrawn(name, execute, tmp_path):
    parameters = {"overrides": TINY, "seeds": "1,2", "results_dir": str(tmp_path), "data_dir": str(tmp_path / "data")}
    assert pictures(execute(name, **parameters)) == (2 if name == "figure4" else 3)  # those stored, then the demo's
    png, pdf = (tmp_path / "demo" / f"{name}.{ending}" for ending in ("png", "pdf"))
    assert (0, 114, 178) in {colour for _, colour in Image.open(png).convert("RGB").getcolors(2**24)}  # our blue
    first = pdf.read_bytes()
    assert first.startswith(b"%PDF")

    findings = made_up.run_code(name, train=False, **parameters)["experiment"].own.findings
    assert findings
    assert {finding.verdict for finding in findings} == {"too few seeds"}
    assert (pdf.read_bytes() == first) == (name != "figure4")  # which loses its thumbnails

    next(tmp_path.glob("demo/records/*seed1*.json")).unlink()
    assert made_up.run_code(name, train=False, **parameters | {"seeds": 1})["experiment"].own.written
    assert pdf.read_bytes() != first


def test_table1_equals_the_papers_and_marks_what_a_profile_changes(execute, tmp_path):
    shown = json.dumps(outputs(execute("table1", profile="short", results_dir=str(tmp_path))))
    assert "72 of 72 entries equal the published ones" in shown
    table = pd.read_csv(tmp_path / "short" / "table1.csv", index_col="Setting")
    assert (table.loc["Epochs", "DSS+, C10N"], table.loc["Batch size", "DSS+, C10N"]) == ("60 (300)", "128")
    assert not list(tmp_path.rglob("*.json"))


def test_train_false_needs_no_data_no_records_and_no_torch(tmp_path):
    script = f"""
import sys, made_up
for name in {sorted(EXPERIMENTS, key=lambda name: name in ("table4", "baselines"))}:
    assert name == 'baselines' or 'torch' not in sys.modules  # the baselines are written in it
    variables = made_up.run_code(name, profile="paper", train="false", results_dir=sys.argv[1], data_dir=sys.argv[2])
    assert all(finding.verdict == 'not run' for finding in variables["experiment"].own.findings), name
"""
    subprocess.run([sys.executable, "-c", script, tmp_path, tmp_path / "data"], cwd=ROOT / "tests", check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["paper"]
    assert {path.stem for path in (tmp_path / "paper").iterdir()} == {"table1"}  # no empty table, no blank figure


def test_table4_trains_on_features_and_prints_its_table_and_files(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    overrides = f"dataset=digits10,features=pixels,image_size=8,{TINY}"
    options = {"profile": "laptop", "only": "90", "overrides": overrides, "results_dir": tmp_path}
    command = [sys.executable, "-m", "papermill", source("table4"), tmp_path / "out.ipynb"]
    command += [word for pair in options.items() for word in ("-p", *pair)]
    terminal = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    table = pd.read_csv(file := tmp_path / "laptop" / "table4-overridden.csv").dropna(subset="mean")
    assert len(table) == 6 and str(file) in terminal and "ERROR" not in terminal
    assert all(re.search(f"{re.escape(row.method)} +{row.mean:.2f}", terminal) for row in table.itertuples())


SLOW_TO_RETURN = """
import time
handlers = get_ipython().kernel.shell_handlers
answer = handlers["kernel_info_request"]
async def slow(*arguments):
    await answer(*arguments)
    time.sleep(0.5)
handlers["kernel_info_request"] = slow
from dss_io.parameters import notebook_parameters
notebook_parameters({}, {})
"""


def test_papermills_closing_interrupt_prints_no_error(tmp_path):
    cells, kernel = [nbformat.v4.new_code_cell(SLOW_TO_RETURN)], nbformat.read(source("table4"), 4).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path := tmp_path / "in.ipynb")
    done = subprocess.run([sys.executable, "-m", "papermill", path, path], capture_output=True, text=True, check=True)
    assert "KeyboardInterrupt" not in done.stdout + done.stderr


def test_rows_of_ones_own_leave_the_table_alone_and_overrides_need_only_suit_the_chosen_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    beside = {"Mine": {"objective": lambda logits, labels: logits.logsumexp(1)}}
    options = {"results_dir": tmp_path, "beside": beside, "only": "Mine,DSS,C10 Sym50"}
    overrides = f"dataset=digits10,features=pixels,image_size=8,{TINY}"  # the digits have no human labels
    own = made_up.run_code("main_results", profile="laptop", overrides=overrides, **options)["experiment"].own
    assert [each.subject for each in own.findings if each.seeds] == ["On C10 Sym50, Mine beats DSS"]
    untrained = made_up.run_code("table4", profile="paper", train=False, results_dir=tmp_path, beside=beside)
    assert untrained["experiment"].own.stem.name == "table4-overridden" and own.stem.name == "main_results-overridden"


def test_table5_refuses_the_laptop_profile(tmp_path):
    with pytest.raises(ValueError, match=r"does not cover clothing1m.*fetched by hand"):
        made_up.run_code("table5", profile="laptop", results_dir=tmp_path)


@pytest.mark.parametrize("name", [*EXPERIMENTS, *WALKTHROUGHS])
def test_help_explains_every_parameter(name):
    text = CliRunner().invoke(papermill_command, [str(source(name)), "--help-notebook"]).output
    (cell,) = [cell for cell in made_up.code_cells(name) if "parameters" in cell["metadata"].get("tags", [])]
    lines = re.findall(r"^(\w+): .*  # (.+)$", cell["source"], re.MULTILINE)
    assert len(lines) == len(cell["source"].splitlines())
    assert {parameter for parameter, _ in lines} >= set(WALKTHROUGHS.get(name, CONTRACT))
    for parameter, comment in lines:
        assert f"  {parameter}: " in text
        assert comment in text


def test_papermill_stops_at_a_misspelt_parameter(execute, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'profile'"):
        execute("figure2", profil="paper", results_dir=str(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"In": ["# Parameters\nsedes = 2\n"]}, "Did you mean 'seeds'"), ({"overrides": "alpha=2"}, "alpha must lie in")],
)
def test_bad_parameters_are_refused_before_anything_is_written(name, parameters, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        made_up.run_code(name, results_dir=tmp_path, **parameters)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("selector", "message"),
    [("mine", "FILE.py:NAME"), ("{}:mien", "Did you mean 'mine'"), ("{}:GMM", "already has a selector named GMM")],
)
def test_table3_names_a_bad_selector(selector, message, tmp_path):
    (file := tmp_path / "own.py").write_text("mine = GMM = lambda probs, labels: labels > 0")
    with pytest.raises(ValueError, match=message):
        made_up.run_code("table3", results_dir=tmp_path, selector=selector.format(file))


@pytest.mark.parametrize("name", WALKTHROUGHS)
def test_a_walkthrough_runs_and_writes_nothing(name, execute, tmp_path):
    assert pictures(execute(name, **WALKTHROUGHS[name])) == pictures(nbformat.read(source(name), 4)) >= 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [*TABLES, *FIGURES, "clip"])
def test_committed_outputs_lead_with_the_stored_real_result(name):
    first = outputs(nbformat.read(source(name), 4))[0].data
    assert "Laptop profile" in first["text/plain"]
    if name not in FIGURES:
        (page,) = (ROOT / "results" / "laptop").glob(f"{name}*.md")
        assert first["text/markdown"] == page.read_text(encoding="utf-8"), "run make notebooks"


@pytest.mark.parametrize("name", [*EXPERIMENTS, "table5", "clip", *WALKTHROUGHS])
def test_notebooks_are_committed_with_clean_outputs(name):
    notebook = nbformat.read(source(name), 4)
    assert outputs(notebook)
    assert name in WALKTHROUGHS or notebook.cells[-1].source.startswith("## What it shows")
    assert not any("papermill" in part.metadata for part in [notebook, *notebook.cells])
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs(notebook))
    for cell in notebook.cells:
        for target in re.findall(r"\]\(([^)#:]+)\)", cell.source if cell.cell_type == "markdown" else ""):
            assert (ROOT / "notebooks" / target).exists()
