import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch

import tiny
from dss import recipes
from dss.speed.memory import estimate_memory
from dss_io.needs import Needs
from dss_paper.preflight import preflight

TABLE4 = recipes.dss_plus("C100 Sym90")


@pytest.fixture
def machine(monkeypatch):
    def with_gigabytes(memory, disk):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=memory * 1e9))
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=disk * 1e9))

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    return with_gigabytes


def test_days_on_a_cpu_need_to_be_asked_for(machine, tmp_path):
    machine(32, 100)
    with pytest.raises(RuntimeError, match="-p profile laptop"):
        preflight([TABLE4] * 9, "auto", tmp_path / "new", True)
    assert " on CPU" in preflight([TABLE4] * 9, "cpu", tmp_path, True)
    assert " s, " in preflight([tiny.DSS], "auto", tmp_path, True)


@pytest.mark.parametrize(("memory", "disk", "message"), [(2, 100, "needs at least"), (32, 10, "are free in")])
def test_what_cannot_fit_is_refused(machine, memory, disk, message, tmp_path):
    machine(memory, disk)
    with pytest.raises((MemoryError, OSError), match=message):
        preflight([TABLE4], "cpu", tmp_path, True)


def test_spare_amounts_are_said_but_not_refused(machine, tmp_path):
    machine(4, 1)
    needs = Needs(torch.device("cpu"), 600, 2e9, 5e8, spare_memory=9e9, spare_disk=1e9)
    assert needs.plan(tmp_path, "out").endswith("roughly 10 min, 4.0 GB of memory, and 1.50 GB of disk.")


def test_table4_needs_a_few_gigabytes_beside_its_history():
    need = estimate_memory(TABLE4, 50_000, 100, 32)
    assert need.pop("history") * 2**30 == pytest.approx(2 * 300 * 50_000 * 100 * 4)
    assert 2 < sum(need.values()) < 6
