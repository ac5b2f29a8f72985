"""What is saved beside the variables: libraries' state, what cells put into modules, and the user's modules' data.

Each has a key, which is part of the stored format: its kind, its module, and what that kind needs.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ..cell import Cells
from ..hooks import Quiet
from ..usage import ANY, Usage
from . import plain, users_modules
from .definitions import is_importable
from .libraries import STATES
from .reducing import attributes_of, is_from_a_cell, is_users

_CONTAINERS = (list, dict, set)
# These are set for each call, or with the process.
_NOT_KEPT = ("sys:argv", "sys:modules", "sys:path", "sys:stdin", "os:environ")

# Its name in notices, its key, and its value. An attribute's is in a list, which is empty if the attribute is gone.
State = tuple[str, list[str], Any]


def of_libraries(loaded: set[str]) -> list[State]:
    """`loaded` has the modules from before the save imported its own. One that cannot be read has the error."""
    found: list[State] = []
    for name, state in STATES.items():
        if name in loaded and not is_users(name):
            try:
                value = state.read(sys.modules[name])
            except Exception as error:
                value = error
            found.append((f"the state of {name.partition('._')[0]}", ["library", name], value))
    return found


def patches(cells: Cells, quiet: Quiet, is_preset: Callable[[object], bool]) -> list[State]:
    """`is_preset` says whether a value is one that every interpreter has."""
    usage = cells.usage
    # The fork works with the originals of these.
    replaced = {f"{names['__name__']}:{name}": each for names, name, each in quiet.patches}
    streams = {f"sys:{name}" for name in ("stdout", "stderr") if not is_preset(getattr(sys, name))}
    found: list[State] = []
    for target in sorted({*usage.patches, *usage.filled, *replaced, *streams, *_unnamed(usage, cells.namespace)}):
        module, _, path = target.partition(":")
        *owners, name = path.split(".")
        if module not in sys.modules or module == "__main__" or name in (ANY, "") or target in _NOT_KEPT:
            continue
        try:
            owner = functools.reduce(getattr, owners, sys.modules[module])
            is_scope = isinstance(owner, (type, ModuleType))
            value = [vars(owner)[name]] if is_scope and name in vars(owner) else []
            value = replaced.get(target, value if is_scope else [getattr(owner, name)])
        except Exception:
            continue
        is_filled = target in usage.filled and target not in usage.patches
        if is_users(module) and is_filled:
            continue
        if not is_filled or (value and type(value[0]) in _CONTAINERS):
            kind = "content" if is_filled else "attribute"
            found.append((f"{module}.{path}", [kind, module, path], value))
    return found


def _unnamed(usage: Usage, namespace: dict[str, Any]) -> Iterator[str]:
    """Those that no statement spells out, as it has the module under another name, or works the attribute's out."""
    held = {value.__name__ for value in namespace.values() if type(value) is ModuleType}
    for module in {*usage.modules, *held, builtins.__name__} & sys.modules.keys():
        scope = attributes_of(sys.modules[module])
        takes_any = f"{module}:{ANY}" in usage.patches
        for name in [name for name in scope if not name.startswith("__")]:
            kind = type(scope[name])
            is_cells = is_from_a_cell(scope[name] if issubclass(kind, (type, FunctionType)) else kind)
            if is_cells or ((takes_any or name in usage.attributes) and plain.is_alone(scope, name)):
                yield f"{module}:{name}"
        yield from _set_on_classes(list(scope.values()), usage)
    yield from _set_on_classes(list(namespace.values()), usage)


def _set_on_classes(values: list[Any], usage: Usage) -> Iterator[str]:
    """Whatever has the name of an attribute that code has set somewhere, and could be that one."""
    for kind in (value for value in values if usage.attributes and issubclass(type(value), type)):
        for name in usage.attributes & vars(kind).keys():
            value = vars(kind)[name]
            is_plain = type(value) in plain.ATOMS and not name.startswith("__")
            if (is_plain or (type(value) is FunctionType and is_from_a_cell(value))) and is_importable(kind):
                yield f"{kind.__module__}:{kind.__qualname__}.{name}"


def of_users_modules(cells: Cells) -> list[State]:
    """One that was edited since its import is to be imported again anyway."""
    found: list[State] = []
    for module in cells.own_modules.unchanged():
        if is_users(module.__name__) and (data := users_modules.data_of(module)):
            key = ["module", module.__name__, _digest(module)]
            found.append((f"the state of {module.__name__}", key, data))
    return found


def source_of(module: ModuleType) -> bytes:
    with open(str(module.__file__), "rb") as file:
        return file.read()


def _digest(module: ModuleType) -> str:
    import hashlib

    return hashlib.sha256(source_of(module)).hexdigest()


def apply(key: list[str], value: Any) -> str | None:
    """Returns what differs."""
    kind, module = key[0], importlib.import_module(key[1])
    if kind == "library":
        STATES[key[1]].write(module, value)
    elif kind == "module" and _digest(module) != key[2]:
        return f"{os.path.basename(str(module.__file__))} was edited, so its globals start anew"
    elif kind == "module":
        for path, each in value.items():
            users_modules.put(module, path, each)
    else:
        *owners, name = key[2].split(".")
        _set(functools.reduce(getattr, owners, module), name, value, in_place=kind == "content")
    return None


def _set(owner: Any, name: str, value: list[Any], *, in_place: bool) -> None:
    present: Any = getattr(owner, name, None) if in_place else None
    if not value:
        if name in vars(owner):
            delattr(owner, name)
    elif in_place and type(present) is type(value[0]):
        if present is not value[0]:
            present.clear()
            (present.extend if type(present) is list else present.update)(value[0])
    else:
        setattr(owner, name, value[0])
