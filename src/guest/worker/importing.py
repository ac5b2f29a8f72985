"""Keeping the worker's own imports apart from the user's, and the importers' caches fresh."""

from __future__ import annotations

import os
import sys

from ..shared import cpython


class StandardLibrary:
    """Made before any code of the session has changed `sys.path`."""

    def __init__(self) -> None:
        self._path = [entry for entry in sys.path if entry]

    def only(self) -> _SearchPath:
        """Imports of ours made in this block cannot be shadowed by a user's file, such as `token.py`."""
        return _SearchPath(self._path[:])


class _SearchPath:
    def __init__(self, path: list[str]) -> None:
        self._path = path

    def __enter__(self) -> None:
        self._outer, sys.path = sys.path, self._path

    def __exit__(self, *_: object) -> None:
        sys.path = self._outer


def forget_listings() -> None:
    """What `importlib.invalidate_caches` does. From 3.12 on, that spends 100 ms on importing `importlib.metadata`."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None or not os.path.isabs(folder):
            del sys.path_importer_cache[folder]
        elif hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()
    cpython.invalidate_namespace_packages()
