"""Records with invented numbers, and a way to run a notebook's code on them."""

import json
import re

import numpy as np
from IPython.utils.capture import capture_output

from dss.records import Record, record_key, settings
from dss_io.files import ROOT


def record(config, accuracy=50.0, status="finished", arrays=None, **curves):
    """Each curve is a list, or one value for all epochs."""
    curves = {"test_accuracy": accuracy, "val_accuracy": 40.0} | curves
    metrics = {name: np.broadcast_to(curve, config.epochs).astype(float).tolist() for name, curve in curves.items()}
    data = {"classes": list("0123456789"), "fingerprint": ""}
    return Record(record_key(config), settings(config), status, metrics, data, {}, arrays or {})


def says_its_needs_first(terminal):
    """Whether the line of device, time, memory and disk comes, and before any progress bar."""
    line = re.search(r"[Oo]n .+: roughly .+, [\d.]+ GB of (GPU )?memory.*, and [\d.]+ GB of disk", terminal)
    return bool(line) and "%|" not in terminal[: line.start()]


def code_cells(name):
    cells = json.loads((ROOT / "notebooks" / f"{name}.ipynb").read_bytes())["cells"]
    return [cell | {"source": "".join(cell["source"])} for cell in cells if cell["cell_type"] == "code"]


def run_code(name, until=None, **parameters):
    """The notebook's variables after its cells have run in this process, or once `until` is among them."""
    namespace = {"__name__": "__main__"}
    with capture_output():
        for cell in code_cells(name):
            exec(cell["source"], namespace)
            namespace |= parameters if "parameters" in cell["metadata"].get("tags", []) else {}
            if until in namespace:
                break
    return namespace
