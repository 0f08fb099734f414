"""Both GPU commands, rehearsed on the CPU with none of the packages that a bare GPU machine lacks."""

import subprocess
import sys
import tarfile

import pandas as pd
import pytest
import torch

from dss import recipes
from dss_paper import gpu_records
from dss_paper.timing import agreement
from dss_paper.timing.cifar import write_random_cifar
from dss_paper.timing.sheet import Sheet

LACKING = ["papermill", "open_clip", "IPython", "ipykernel", "nbformat", "distributed", "bs4", "tenacity", "cleanlab"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({LACKING}))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    def command(module, *words):
        done = subprocess.run(
            [sys.executable, "-m", f"dss_paper.{module}", *map(str, words)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    return command


def test_the_check(run, tmp_path):
    report = run("gpu_check", "--device", "cpu", "--out", tmp_path, "--only", "Agreement,Streaming,Kernels")
    rows = pd.read_csv(tmp_path / "gpu-check.csv")
    assert rows["Verdict"].dropna().tolist() == ["agrees"] * 7 and rows["Ratio"].count() == 1
    assert rows["Kernel"].count() == 10 and "says nothing about a GPU" in report


def test_fit_imports_without_the_lacking_packages(run):
    subprocess.run([sys.executable, "-c", "from dss import fit"], check=True)


def test_the_check_notices_a_fast_path_that_trains_otherwise(monkeypatch):
    make = agreement._run

    def with_less_momentum(config, device, is_plain=False):
        return make(config if is_plain else config.but(momentum=0.8), device, is_plain)

    monkeypatch.setattr(agreement, "_run", with_less_momentum)
    assert (
        agreement.against_plain("DSS", agreement.configs(True)["DSS"], torch.device("cpu"))[0]["Verdict"] == "DIFFERS"
    )


def test_rows_are_saved_as_they_come_and_past_a_crash(tmp_path):
    sheet = Sheet(tmp_path / "rows.csv")
    sheet.add("crash", lambda: __import__("os")._exit(1))
    sheet.add("after", lambda: [{"Case": "after", "Value": 1}])
    assert pd.read_csv(sheet.file)["Case"].tolist() == ["after", "crash"]
    sheet.close()


def test_records_are_trained_and_packed(run, tmp_path):
    write_random_cifar(tmp_path / "data")
    folders = "--data-dir", tmp_path / "data", "--results-dir", tmp_path / "results"
    small = "epochs=2,width=2,train_size=100,test_size=20"
    assert "2 of 2" in run(
        "gpu_records", 5, "main_results:DSS,BASE,C10N", *folders, "--device", "cpu", "--overrides", small
    )
    with tarfile.open(next((tmp_path / "results").glob("*.tar.gz"))) as archive:
        assert sum(name.endswith(".json") for name in archive.getnames()) == 2


def test_the_most_cells_per_minute_come_first():
    plus, tail, dss, base = (
        recipes.dss_plus("C10N"),
        *(recipes.single_network(*names) for names in [("C10N-LT",), ("C10N",), ("C10N", "BASE")]),
    )
    other = recipes.single_network("C100N")
    assert gpu_records.most_cells_first([plus, other, base, tail, dss, dss, dss]) == [dss, tail, base, other, plus]
