"""A checksum of live Python objects: the same in every process, and another once their code or values change."""

import dis
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
LAZY_IMPORT: Any = getattr(types, "LazyImportType", type("Absent", (), {}))  # from Python 3.15 on
_THIS_PROJECT = ("dss", "dss_audit", "dss_io", "dss_paper")


class Digest:
    """Follows the user's own code wherever it leads: globals, closures, attributes and imports.

    Installed libraries count by name alone. `modules` are those of the user's that hold any of it.
    """

    def __init__(self, thing: Any) -> None:
        self.modules: dict[str, ModuleType] = {}
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._add(thing)
        self.hex = self._hash.hexdigest()[:12]

    def has_met(self, thing: Any) -> bool:
        return id(thing) in self._seen

    def _add(self, thing: Any) -> None:
        if isinstance(thing, LAZY_IMPORT):
            self._add(resolved(thing))
        elif isinstance(thing, np.ndarray) and thing.dtype != object:
            self._add((thing.dtype.str, thing.shape))
            self._hash.update(np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data)
        elif type(thing) in (str, bytes, int, float, complex, bool, NoneType, EllipsisType):
            self._hash.update(f"{thing!r},".encode())
        elif id(thing) in self._seen:
            self._add(f"as number {self._seen[id(thing)][0]}")
        else:
            if type(thing) is not tuple:  # equal tuples are shared or not, as the interpreter likes
                self._seen[id(thing)] = len(self._seen), thing
            self._hash.update(f"{type(thing).__name__}(".encode())
            for part in self._parts(thing):
                self._add(part)
            self._hash.update(b")")

    def _parts(self, thing: Any) -> Any:
        if type(thing) in (tuple, list):
            return thing
        if type(thing) is dict:
            return thing.items()
        if isinstance(thing, set | frozenset):
            return sorted(Digest(item).hex for item in thing)
        if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):
            return str(thing.dtype), thing.shape[:], thing.detach().cpu().cdouble().numpy()
        if hasattr(type(thing), "__checksum__"):
            return thing.__checksum__()
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_names, thing.co_consts
        if isinstance(thing, property | staticmethod | classmethod):
            return [thing.fget if isinstance(thing, property) else thing.__func__]
        if inspect.ismethod(thing):
            return thing.__func__, thing.__self__
        if isinstance(thing, ModuleType | FunctionType | type):
            return self._code_parts(thing)
        if wrapped := getattr(thing, "__dict__", {}).get("__wrapped__"):
            return [wrapped]
        try:
            reduced = thing.__reduce_ex__(4)
        except Exception:  # what cannot be pickled, such as an open file, holds no setting
            return []
        return [reduced] if isinstance(reduced, str) else [list(p) if isinstance(p, Iterator) else p for p in reduced]

    def _code_parts(self, thing: Any) -> Any:
        is_function = isinstance(thing, FunctionType)
        home = sys.modules.get(thing.__globals__.get("__name__", "")) if is_function else inspect.getmodule(thing)
        if home is not None and _is_installed(home):
            name = f"{home.__name__}.{getattr(thing, '__qualname__', '')}"
            if is_function and hasattr(thing, "__wrapped__"):  # a library's decorator, perhaps on the user's code
                return name, thing.__wrapped__
            return name, _closure(thing) if is_function and "<locals>" in name else []
        if home is not None and home.__name__ != "__main__":
            self.modules[home.__name__] = home
        for pending in sorted(getattr(sys, "lazy_modules", ())) if isinstance(thing, ModuleType) else ():
            if pending.startswith(f"{thing.__name__}."):  # `lazy import a.b` gives a without b
                with suppress(ImportError):
                    __import__(pending)
        members = {name: value for name, value in vars(thing).items() if callable(value) or name[:2] != "__"}
        if not is_function:
            for name in "_abc_impl", "__annotate_func__":  # the last leads to the class's line number
                members.pop(name, None)
            return members, getattr(thing, "__bases__", None)
        codes = list(_nested(thing.__code__))
        read = {name: thing.__globals__[name] for code in codes for name in code.co_names if name in thing.__globals__}
        imported = [module for code in codes for module in _imports(code, thing.__globals__)]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, _closure(thing), members, read, imported


def resolved(lazy_import: Any) -> Any:
    """None for what is not installed, which may never be used."""
    with suppress(ImportError):
        return lazy_import.resolve()


def _is_installed(module: ModuleType) -> bool:
    package, file = module.__name__.partition(".")[0], getattr(module, "__file__", None) or ""
    is_built_in = package in sys.stdlib_module_names and not file
    return package != "__main__" and (
        is_built_in or package in _THIS_PROJECT or file.startswith(_INSTALLED) or "-packages" in file
    )


def _closure(function: FunctionType) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imports(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """What the import statements inside a function give."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield __import__(step.argval, namespace, None, names.argval, level.argval)
