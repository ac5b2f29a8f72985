"""Large variables that no call can have changed keep their earlier copy.

Variables that share objects form a group. A group is sealed if nothing else holds any part of it that can change: no
library, no thread, no other variable. Then code can reach it only by one of its names.
"""

from __future__ import annotations

import collections
import gc
import re
import sys
import weakref
from types import FunctionType, ModuleType
from typing import Any

from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..cell import Cells
from ..usage import REFLECTION
from .plain import ATOMS
from .reducing import hasher_of, is_from_a_cell, is_in_python
from .states import source_of

# A smaller group is pickled in less time than it takes to fork.
_WORTHWHILE_BYTES = MB
# Their compiled classes show the collector all that they share. Any other's may share memory unseen.
_TRANSPARENT = ("builtins", "array", "collections", "datetime", "decimal", "numpy", "pandas", "scipy", "sklearn")
_REACHES_THE_CELLS = re.compile(rb"(import|from) __main__|\[.__main__.\]|\(.__main__.\)|f_globals|f_locals|get_objects")
_CONSTANT, _PART, _OPAQUE = range(3)


def untouched(sealed: list[Json], since: int, cells: Cells) -> dict[str, Json]:
    """Those of the entries from after the cell `since` that are still valid."""
    usage, namespace = cells.usage, cells.namespace
    if not sealed or not usage.words.isdisjoint(REFLECTION):
        return {}
    if any(_REACHES_THE_CELLS.search(source_of(module)) for module in cells.own_modules.unchanged()):
        return {}
    named = {name for table in (usage.named, usage.quoted) for name, count in table.items() if count > since}
    changed = {
        entry["group"]
        for entry in sealed
        if entry["name"] in named | usage.deferred or id(namespace.get(entry["name"])) != entry["id"]
    }
    return {entry["name"]: entry for entry in sealed if entry["group"] not in changed}


def seal(entries: list[Json], namespace: dict[str, Any], unsafe: set[str]) -> None:
    """Marks the entries of the sealed groups. Nothing of the save may hold their objects any more."""
    groups: dict[str, list[Json]] = {}
    for entry in entries:
        group = groups[entry["name"]] = [entry]
        for other in [entry["same_as"]] if "same_as" in entry else entry.get("needs", ()):
            if (joined := groups.get(other, group)) is not group:
                joined += group
                groups.update((each["name"], joined) for each in group)
                group = joined
    for group in {id(each): each for each in groups.values()}.values():
        names = [entry["name"] for entry in group]
        is_new = not any("group" in entry for entry in group)
        is_large = sum(entry.get("bytes", 0) for entry in group) >= _WORTHWHILE_BYTES
        if is_new and is_large and unsafe.isdisjoint(names) and _is_sealed(namespace, names):
            for entry in group:
                entry |= {"group": names[0], "id": id(namespace[entry["name"]])}


def _is_sealed(namespace: dict[str, Any], names: list[str]) -> bool:
    """As the collector finds garbage: each object's references are all accounted for."""
    probe = {"": list[object]()}
    try:
        return _most_unexplained(namespace, names) <= _most_unexplained(probe, [""])
    except (_Opaque, MemoryError):
        return False


class _Opaque(Exception):
    pass


def _most_unexplained(namespace: dict[str, Any], names: list[str]) -> int:
    parts, holders = _walk(namespace, names)
    counts = map(sys.getrefcount, parts.values())
    return max((count - holders[key] for key, count in zip(parts, counts, strict=True)), default=0)


def _walk(namespace: dict[str, Any], names: list[str]) -> tuple[dict[int, object], dict[int, int]]:
    """By id: the objects that can change, and how often the group holds each."""
    parts: dict[int, Any] = {}
    holders: dict[int, int] = collections.Counter()
    roles: dict[type, int] = dict.fromkeys(ATOMS, _CONSTANT)
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    waiting = [namespace[name] for name in names]
    while waiting:
        value = waiting.pop()
        kind = type(value)
        if (role := roles.get(kind)) is None:
            role = roles[kind] = _role(kind)
        if role == _CONSTANT:
            if kind not in ATOMS and issubclass(kind, (type, FunctionType)) and is_from_a_cell(value):
                raise _Opaque
            continue
        if kind in (tuple, frozenset) and ATOMS.issuperset(map(type, value)):
            continue
        holders[id(value)] += 1
        if id(value) in parts:
            continue
        parts[id(value)] = value
        # pandas keeps such references for itself.
        if role == _OPAQUE or (weakref.getweakrefcount(value) and not kind.__module__.startswith("pandas")):
            raise _Opaque
        waiting += gc.get_referents(value)
        if isinstance(value, ndarray):
            waiting += _held_by_array(value)
    return parts, holders


def _held_by_array(array: Any) -> list[object]:
    if type(array.base).__name__ == "PyCapsule":
        # Arrow has made it for this array alone.
        if "arrow" not in repr(array.base):
            raise _Opaque
        return []
    if array.base is not None or not array.dtype.hasobject:
        return [array.base]
    if array.dtype.names:
        raise _Opaque
    return list(array.flat)


def _role(kind: type) -> int:
    package = kind.__module__.partition(".")[0]
    if issubclass(kind, (type, FunctionType, ModuleType, weakref.ref)):
        return _CONSTANT
    if kind is memoryview or is_from_a_cell(kind):
        return _OPAQUE
    is_value = hasher_of(kind) not in (None, object.__hash__) and not issubclass(kind, (tuple, frozenset))
    if package == "pyarrow" or (is_value and package in (*_TRANSPARENT[1:], "zoneinfo")) or kind in (range, slice):
        return _CONSTANT
    compiled = [each for each in kind.__mro__ if not is_in_python(each)]
    return _PART if all(each.__module__.partition(".")[0] in _TRANSPARENT for each in compiled) else _OPAQUE
