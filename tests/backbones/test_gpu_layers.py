import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


def test_the_gpu_layers_compute_what_pytorch_does():
    """Without a GPU, Triton's interpreter runs the kernels. It must be chosen before anything imports Triton."""
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("gpu_layers_check.py")]
    environment = os.environ | {"TRITON_INTERPRET": str(int(not torch.cuda.is_available()))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
