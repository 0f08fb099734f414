"""A name for a custom selector that changes when its code or its settings do, and not between processes."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any


@dataclass(frozen=True)
class CustomSelector:
    """Named once, so that its key holds even if it changes the globals that it reads, or moves to another process."""

    name: str
    source: Callable[..., Any] = field(compare=False)

    def __call__(self, *arguments: Any) -> Any:
        return self.source(*arguments)


def identity(selector: Any) -> str:
    name = getattr(selector, "__name__", type(selector).__name__).strip("<>")
    return f"{name}-{hashlib.sha256(repr(_describe(selector, ())).encode()).hexdigest()[:12]}"


def _describe(thing: Any, parents: tuple[int, ...]) -> Any:
    if id(thing) in parents:
        return "recursion"

    def each(*parts: Any) -> list[Any]:
        return [_describe(part, (*parents, id(thing))) for part in parts]

    if inspect.ismodule(thing):
        return thing.__name__
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_names, each(thing.co_consts)
    if isinstance(thing, functools.partial):
        return each(thing.func, thing.args, thing.keywords)
    if inspect.ismethod(thing):
        return each(thing.__func__, thing.__self__)
    if (inspect.isroutine(thing) or inspect.isclass(thing)) and _is_library(thing):
        return getattr(thing, "__qualname__", None)
    if inspect.isfunction(thing):
        used = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
        closure = [cell.cell_contents for cell in thing.__closure__ or ()]
        return each(thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used)
    if inspect.isclass(thing):
        members = {name: member for name, member in vars(thing).items() if callable(member) or name[:2] != "__"}
        return each(members, thing.__bases__)
    if isinstance(thing, property | staticmethod | classmethod):
        return each(thing.fget if isinstance(thing, property) else thing.__func__)
    if isinstance(thing, dict | set | frozenset):
        return sorted(map(repr, each(*(thing.items() if isinstance(thing, dict) else thing))))
    if isinstance(thing, list | tuple):
        return each(*thing)
    if hasattr(thing, "tolist"):  # arrays and tensors abbreviate their repr
        return thing.tolist()
    return each(type(thing), vars(thing)) if hasattr(thing, "__dict__") else re.sub(r" at 0x\w+", "", repr(thing))


def _is_library(thing: Any) -> bool:
    module = inspect.getmodule(thing)
    if module is None:
        return inspect.isbuiltin(thing)
    file = getattr(module, "__file__", None) or ""
    return module.__name__.partition(".")[0] in {"dss", *sys.stdlib_module_names} - {"__main__"} or (
        module.__name__ != "__main__" and "-packages" in file
    )


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
