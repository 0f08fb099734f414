"""An edit to the user's code, or to anything that it reads, never returns an old result."""

import importlib
import sys

import pandas as pd
import pytest
import timm
import torch

import dss
import tiny
from dss.records import record_key

READS = {
    "a function of a module": "import helpers\ndef pick(p, y): return p.amax(1) > helpers.cut()",
    "a value of a module": "import helpers\ndef pick(p, y): return p.amax(1) > helpers.CUT",
    "an imported function": "from helpers import cut\ndef pick(p, y): return p.amax(1) > cut()",
    "an import inside": "def pick(p, y):\n    from helpers import CUT\n    return p.amax(1) > CUT",
    "a lazy import": "lazy import helpers\ndef pick(p, y): return p.amax(1) > helpers.CUT",
    "a lazily imported function": "lazy from helpers import cut\ndef pick(p, y): return p.amax(1) > cut()",
    "a base class": "import helpers\nclass pick(helpers.Base): pass",
    "a decorated function": "import helpers, torch\n@torch.no_grad()\ndef pick(p, y): return p.amax(1) > helpers.CUT",
}
HELPERS = """
import torch
CUT = {}
def cut(): return CUT
class Base(torch.nn.Module):
    def __init__(self, n, k): super().__init__()
    def forward(self, p, y): return p.amax(1) > CUT
"""


@pytest.fixture
def config_from(tmp_path, monkeypatch):
    """As a new process would make it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def make(code, cut):
        (tmp_path / "helpers.py").write_text(HELPERS.format(cut))
        (tmp_path / "mine.py").write_text(code)
        sys.modules.pop("helpers", None)
        importlib.invalidate_caches()
        return tiny.DSS.but(selector=f"{tmp_path / 'mine.py'}:pick")

    yield make
    sys.modules.pop("helpers", None)


@pytest.mark.parametrize("code", READS.values(), ids=READS)
def test_an_edit_to_an_imported_module_gives_another_key(config_from, code):
    first, edited, again = (record_key(config_from(code, cut)) for cut in (0.3, 0.6, 0.3))
    assert first == again != edited


def test_a_lazily_imported_submodule_counts(config_from, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "__init__.py").touch()
    keys = []
    for cut in 0.3, 0.6:
        (tmp_path / "tools" / "cuts.py").write_text(f"CUT = {cut}")
        keys.append(record_key(config_from("lazy import tools.cuts\ndef pick(p, y): return p > tools.cuts.CUT", 0)))
        del sys.modules["tools"], sys.modules["tools.cuts"]
    assert keys[0] != keys[1]


def test_moving_a_class_with_annotations_keeps_its_key(config_from):
    code = "import helpers\nclass pick(helpers.Base):\n    cut: float = 0.5"
    assert record_key(config_from(code, 0.3)) == record_key(config_from("\n\n" + code, 0.3))


@pytest.mark.parametrize("way", ["an import inside", "a lazy import"])
def test_a_worker_process_trains_the_code_that_was_named_though_its_file_has_changed(
    config_from, tmp_path, monkeypatch, way
):
    grid = [config_from(READS[way], 0.3).but(seed=seed) for seed in (1, 2)]
    here = dss.run_grid(grid, tmp_path / "here", device="cpu")
    grid = [config_from(READS[way], 0.3).but(seed=seed) for seed in (1, 2)]  # no import of these has been used
    (tmp_path / "helpers.py").write_text(HELPERS.format(0.9))
    monkeypatch.setattr("dss.grid.workers.local_devices", lambda *_: [tiny.CPU] * 2)
    tiny.assert_same_records(dss.run_grid(grid, tmp_path / "there"), here)


class Slotted:
    __slots__ = ("cut",)

    def __init__(self, cut):
        self.cut = cut

    def __call__(self, probs, labels):
        return probs.amax(1) > self.cut


def with_attribute(cut):
    def pick(probs, labels):
        return probs.amax(1) > pick.cut

    pick.cut = cut
    return pick


def with_table(cut):
    table = pd.DataFrame({"cut": [0.0] * 500 + [cut] + [0.0] * 500})
    return lambda probs, labels: probs.amax(1) > table.cut.max()


@pytest.mark.parametrize("make", [Slotted, with_attribute, with_table])
def test_every_value_that_it_reads_is_in_the_key(make, tmp_path):
    first, other, again = (tiny.DSS.but(selector=make(cut), epochs=2) for cut in (0.3, 0.6, 0.3))
    assert record_key(first) == record_key(again) != record_key(other)
    assert dss.run_grid([first], tmp_path)[0].status == "finished"  # reading is no change


def test_a_value_that_changed_since_the_config_was_made_is_refused(tmp_path):
    grid = [tiny.DSS.but(selector=lambda probs, labels: probs.amax(1) > cut) for cut in (0.3, 0.6)]  # noqa: B023
    with pytest.raises(ValueError, match="has changed since its config was made"):
        dss.run_grid(grid, tmp_path)


@pytest.mark.filterwarnings("ignore:Overwriting")
def test_a_backbone_registered_with_timm_is_in_the_key():
    def key(width):
        @timm.models.register_model
        def my_registered_net(pretrained=False, **settings):
            return torch.nn.Linear(3, width)

        return record_key(dss.Config(backbone="timm:my_registered_net"))

    assert key(4) == key(4) != key(5)
