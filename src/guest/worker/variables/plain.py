"""Plain variables: small, of built-in types alone, and sharing nothing. Saving them runs no code of the session's.

So where simple cells have named only these, the interpreter tells the changes itself, and needs no fork.
"""

from __future__ import annotations

import binascii
import sys
from types import ModuleType

from ...shared.cpython import pickle
from ...shared.typing_lite import Any, Json
from ..cell import Cells
from ..hooks import Quiet
from ..summaries import describe, type_name
from ..usage import REFLECTION, STATELESS
from . import setting

ATOMS = frozenset[type]((int, float, str, bytes, bool, complex, type(None)))
# From this length on, a text that two variables share is still shared afterwards.
LONG_TEXT = 1024
MAX_VARIABLES = 5000
_OF_THE_MODULE = {
    f"__{name}__" for name in ("builtins", "name", "doc", "package", "loader", "spec", "annotate", "warningregistry")
}
_MOST_OBJECTS, _MOST_BYTES, _MOST_IN_ALL = 20_000, 1 << 18, 1 << 20
# By these, code of the session's may run in the middle of a simple cell.
_HOOKS = REFLECTION | {
    *("__del__", "finalize", "callbacks", "codecs", "meta_path", "path_hooks"),
    *("settrace", "setprofile", "addaudithook", "monitoring"),
}


def names_in(namespace: dict[str, Any]) -> list[str]:
    return [name for name in namespace if type(name) is str and name not in _OF_THE_MODULE]


def entry_for(name: str, value: object) -> Json:
    return {**describe(name, value), "name": name, "full_type": type_name(value)}


def changes(request: Json, cells: Cells, quiet: Quiet) -> Json:
    """Since the cell `since`, after which the variables `plain` were so, and `others` not. Empty if it takes a fork."""
    usage, namespace, since = cells.usage, cells.namespace, request["since"]
    named = {name for name, count in usage.named.items() if count > since}
    names = names_in(namespace)
    if (
        usage.last_not_simple > since
        or quiet.patches
        or quiet.handlers
        or sys.stdout is not sys.__stdout__
        or sys.stderr is not sys.__stderr__
        or not usage.words.isdisjoint(_HOOKS)
        or not named.isdisjoint(request["others"])
        or set(names) - named != {*request["plain"], *request["others"]} - named
        or len(names) > MAX_VARIABLES
    ):
        return {}
    entries, size = [], 0
    for name in named.intersection(names):
        if not (entry := plain_entry(namespace, name)) or (size := size + len(entry.get("pickle", ""))) > _MOST_IN_ALL:
            return {}
        entries.append(entry)
    return {"names": names, "changed": entries, "setting": setting.describe(cells)}


def plain_entry(namespace: dict[str, Any], name: str) -> Json | None:
    if type(namespace[name]) is ModuleType:
        module = vars(namespace[name]).get("__name__")
        is_plain = module in STATELESS and sys.modules.get(module) is namespace[name]
        return {**entry_for(name, namespace[name]), "plain": True, "module": module} if is_plain else None
    if not is_alone(namespace, name):
        return None
    text = binascii.b2a_base64(pickle.dumps(namespace[name], 5), newline=False).decode()
    return {**entry_for(name, namespace[name]), "plain": True, "pickle": text} if len(text) < _MOST_BYTES else None


def is_alone(holder: dict[str, Any], name: str) -> bool:
    """Whether the value is plain data, of which nothing else holds any part."""
    parts, probe = _parts(holder, name), {"": list[object]()}
    alone = max(map(sys.getrefcount, _parts(probe, "") or ()))
    return parts is not None and max(map(sys.getrefcount, parts), default=0) <= alone


def _parts(holder: dict[str, Any], name: str) -> list[object] | None:
    """Those that could be distinguished from a copy."""
    found, level, count, size = list[object](), [holder[name]], 0, 0
    for _ in range(50):
        below: list[object] = []
        for value in level:
            kind = type(value)
            if kind in (list, tuple, dict):
                if (count := count + len(value)) > _MOST_OBJECTS:
                    return None
                below += [*value, *value.values()] if kind is dict else value
                found += [value] if kind is not tuple or not ATOMS.issuperset(map(type, value)) else []
            elif kind not in ATOMS or value != value or (size := size + sys.getsizeof(value)) > 8 * _MOST_BYTES:
                return None
            elif kind in (str, bytes) and len(value) >= LONG_TEXT:
                found.append(value)
        if not (level := below):
            return found
    return None
