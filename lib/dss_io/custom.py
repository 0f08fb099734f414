"""The user's own selector, objective, backbone or data set, as a value of a config. See docs/extending.md."""

import copyreg
import operator
import os
import runpy
import sys
from functools import partial
from pathlib import Path
from typing import Any

from dss_io.digest import LAZY_IMPORT, Digest, resolved
from dss_io.parameters import refuse_unknown


class Custom(str):
    """Its `name` and a checksum of its code and values, as text. The thing itself is `source`."""

    source: Any

    @classmethod
    def of(cls, source: Any, name: str | None = None) -> "Custom":
        named = source.func if isinstance(source, partial) else source
        name = name or getattr(named, "__name__", type(named).__name__).strip("<>")
        Digest(source)  # runs the imports inside its functions, which can add to the packages that it reads
        custom = cls(f"{name}-{Digest(source).hex}")
        custom.source = source
        return custom

    @property
    def name(self) -> str:
        return self.rpartition("-")[0]

    def refuse_if_changed(self) -> None:
        if Custom.of(self.source, self.name) != self:
            raise ValueError(
                f"{self.name}, or a value that it reads, has changed since its config was made: make it again"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the code that runs here, whatever the files on its own disk say."""
        import cloudpickle

        copyreg.pickle(LAZY_IMPORT, lambda lazy: (operator.getitem, ([resolved(lazy)], 0)))
        for module in (digest := Digest(self.source)).modules.values():
            cloudpickle.register_pickle_by_value(module)
        modules = {name: module for name, module in digest.modules.items() if digest.has_met(module)}
        return _arrive, (str(self), cloudpickle.dumps((self.source, modules)), os.getpid())


def _arrive(name: str, pickled: bytes, sender: int) -> Custom:
    import cloudpickle

    custom = Custom(name)
    custom.source, modules = cloudpickle.loads(pickled)
    if sender != os.getpid():
        sys.modules.update(modules)  # for the imports inside its functions
    return custom


def is_address(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, Custom) and ".py:" in value


def load_address(address: str) -> tuple[Any, str]:
    """What "FILE.py:NAME" names, and NAME. The file may import those beside it."""
    file, _, name = address.strip().rpartition(":")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise ValueError(f"{address!r} must be FILE.py:NAME with a file that exists")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    defined = {key: value for key, value in runpy.run_path(str(path)).items() if not key.startswith("__")}
    refuse_unknown(f"name in {file}:", [name], defined)
    return defined[name], name


def registered_code(backbone: str) -> str:
    """A checksum of a model that the user registered with timm; empty for any other backbone."""
    timm, name = sys.modules.get("timm"), backbone.removeprefix("timm:").partition(".")[0]
    if timm is None or not backbone.startswith("timm:") or not timm.is_model(name):
        return ""
    factory = timm.models.model_entrypoint(name)
    return "" if factory.__module__.startswith("timm.") else Digest(factory).hex
