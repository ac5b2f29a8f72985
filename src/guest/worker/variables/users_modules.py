"""The data in the user's own modules, which a new import would make as it was at first.

Each value goes by the dotted path from its module, on which a number is a place in a tuple.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .definitions import is_generic, is_importable, register_all
from .plain import ATOMS
from .reducing import is_from_a_cell, is_users

# Objects of these libraries are data. Others, such as a connection, the import makes again.
_DATA = ("builtins", "collections", "datetime", "decimal", "fractions", "itertools", "numpy", "pandas", "random")
_CACHED = type(functools.cache(abs))
_WRAPPERS = {classmethod: ("__func__",), staticmethod: ("__func__",), property: ("fget", "fset")}


def data_of(module: ModuleType) -> dict[str, object]:
    """Its globals, and what its classes and functions hold."""
    data: dict[str, object] = {}
    waiting, seen = list(vars(module).items()), set()
    for path, value in waiting:
        if type(value) is _CACHED and is_users(value.__module__) and value.cache_info().currsize:
            # Its reducer names the loss.
            data[path] = value
        if _is_data(path.rpartition(".")[2], value) and ("." not in path or not hasattr(type(value), "__get__")):
            data[path] = value
        elif id(value) not in seen and _is_defined_by(module, value):
            seen.add(id(value))
            waiting += [(f"{path}.{step}", each) for step, each in _held_by(value)]
    return data


def _is_data(name: str, value: object) -> bool:
    kind = type(value.__self__ if type(value) is MethodType else value)
    if name.startswith("__") or kind is object or issubclass(kind, (type, ModuleType)):
        return False
    return is_users(kind.__module__) or (
        kind.__module__.partition(".")[0] in _DATA and (type(value) is MethodType or not callable(value))
    )


def _is_defined_by(module: ModuleType, value: Any) -> bool:
    kind = type(value)
    if kind not in (FunctionType, _CACHED) and (not issubclass(kind, type) or kind.__module__ == "enum"):
        return kind in _WRAPPERS
    is_made_here = is_users(value.__module__) and not is_from_a_cell(value) and not is_importable(value)
    return is_made_here or value.__module__ == module.__name__


def _held_by(value: Any) -> Iterator[tuple[str, object]]:
    if type(value) in _WRAPPERS:
        yield from ((name, getattr(value, name)) for name in _WRAPPERS[type(value)])
    elif is_generic(value):
        cases = value.registry.items()
        yield "registry", {kind: case for kind, case in cases if getattr(case, "__module__", "") != value.__module__}
    else:
        yield from vars(value).items()
    if type(value) is FunctionType and is_users(value.__globals__.get("__name__", "")):
        defaults = [(f"__defaults__.{place}", each) for place, each in enumerate(value.__defaults__ or ())]
        defaults += [(f"__kwdefaults__.{name}", each) for name, each in (value.__kwdefaults__ or {}).items()]
        yield from (item for item in defaults if type(item[1]) not in ATOMS)
        for place, cell in enumerate(value.__closure__ or ()):
            try:
                yield f"__closure__.{place}.cell_contents", cell.cell_contents
            except ValueError:
                continue


def put(module: ModuleType, path: str, value: Any) -> None:
    *steps, name = path.split(".")
    owner: Any = functools.reduce(_follow, steps, module)
    if type(owner) is tuple:
        put(module, ".".join(steps), (*owner[: int(name)], value, *owner[int(name) + 1 :]))
    elif type(owner) is dict:
        owner[name] = value
    elif name == "registry" and is_generic(owner):
        register_all(owner, value)
    else:
        setattr(owner, name, value)


def _follow(owner: Any, step: str) -> Any:
    if type(owner) in (tuple, dict):
        return owner[int(step) if type(owner) is tuple else step]
    return vars(owner)[step] if isinstance(owner, type) else getattr(owner, step)
