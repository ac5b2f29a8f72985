"""The objects that every interpreter has of its own, which a pickle names instead of copying."""

from __future__ import annotations

import builtins
import importlib
import sys
from typing import Any

from . import arrays, definitions, duckdb, sqlite, standard
from .libraries import SINGLETONS
from .reducing import REBUILDERS, Reduction, attributes_of, is_hashed_by_identity, is_users, rebuilder

# Importing these has registered their reducers and rebuilders.
_REGISTERED = arrays, definitions, duckdb, sqlite, standard


def by_name(namespace: dict[str, Any]) -> dict[str, object]:
    streams = {name: getattr(sys, name) for name in ("__stdin__", "__stdout__", "__stderr__")}
    own = {"globals": namespace, "builtins": vars(builtins), "display": getattr(builtins, "display", print)}
    return {**own, **streams, **REBUILDERS}


def of_modules() -> dict[int, str]:
    """By id, each as `module:attribute`."""
    return {
        id(vars(sys.modules[module])[name]): f"{module}:{name}"
        for module, names in SINGLETONS.items()
        for name in names
        if name in attributes_of(sys.modules.get(module))
    }


def resolve(reference: str) -> object:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


class Constants:
    """Sentinels such as `dataclasses.MISSING`, which code compares by identity."""

    def __init__(self, patched: set[int]) -> None:
        self._patched = patched
        self._by_class: dict[type, dict[int, str]] = {}

    def reduce(self, value: object) -> Reduction:
        kind = type(value)
        if kind not in self._by_class:
            self._by_class[kind] = self._find(kind)
        reference = self._by_class[kind].get(id(value))
        return (constant, (reference, kind)) if reference else None

    def _find(self, kind: type) -> dict[int, str]:
        """A private name in lower case may hold whatever the library was given last."""
        is_named = kind.__module__ == "builtins" or issubclass(kind, type) or is_users(kind.__module__)
        if kind is not object and (is_named or not is_hashed_by_identity(kind)):
            return {}
        modules = list(sys.modules) if kind is object else [kind.__module__]
        found = {
            id(value): f"{module}:{name}"
            for module in reversed(modules)
            if module != "__main__" and not module.startswith("_pymcp")
            for name, value in attributes_of(sys.modules.get(module)).items()
            if type(value) is kind and (kind is object or name.isupper() or not name.startswith("_"))
        }
        return {key: reference for key, reference in found.items() if key not in self._patched}


@rebuilder
def constant(reference: str, kind: type) -> object:
    if type(value := resolve(reference)) is not kind:
        raise ValueError(f"{reference.replace(':', '.')} is no longer what it was")
    return value
