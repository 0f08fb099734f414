"""Progress and notices that reach whoever is watching: the terminal under papermill, the cell in Jupyter."""

import functools
import os
import sys
from typing import TextIO

from tqdm import tqdm


@functools.cache
def _terminal() -> TextIO:
    try:
        descriptor = sys.stderr.fileno()  # the real one: the kernel copies descriptor 2 into the notebook
    except OSError:
        descriptor = 2
    return os.fdopen(os.dup(descriptor), "w", buffering=1, errors="replace")


def _watched_stream() -> TextIO:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # papermill, unlike a person's front end, tells the kernel that nobody can type.
    unattended = hasattr(shell, "kernel") and not shell.kernel.get_parent().get("content", {}).get("allow_stdin")  # type: ignore[union-attr]
    return _terminal() if unattended else sys.stderr


def progress_bar(total: int, description: str, unit: str = "epoch") -> tqdm:
    stream = _watched_stream()
    is_log = stream is not sys.stderr and not stream.isatty()
    return tqdm(total=total, desc=description, unit=unit, file=stream, mininterval=5 if is_log else 0.5, smoothing=0.05)


def say(message: str) -> None:
    tqdm.write(message, file=_watched_stream())
