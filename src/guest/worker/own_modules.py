"""The user's own modules. When one is edited, the next import gets the new code, as a new `python` would."""

from __future__ import annotations

import os
import sys

from ..shared.cpython import SourceFileLoader
from ..shared.layout import PACKAGES, WORKSPACE
from ..shared.typing_lite import Any


class OwnModules:
    def __init__(self) -> None:
        # The file of each that has been imported, with its time and size then.
        self._imported: dict[str, tuple[int, int] | None] = {}
        loader: Any = SourceFileLoader
        write, path_stats = loader.set_data, loader.path_stats

        def set_data(instance: object, path: str, data: bytes, **options: object) -> None:
            # In the workspace, bytecode would show as a change, and go stale when a file is edited twice in one second.
            if os.fspath(path).startswith(PACKAGES):
                write(instance, path, data, **options)

        def note(instance: object, path: str) -> Any:
            if os.fspath(path).startswith((f"{WORKSPACE}/", "/mnt/")):
                self._imported[path] = _stamp(path)
            return path_stats(instance, path)

        loader.set_data, loader.path_stats = set_data, note

    def unchanged(self) -> list[Any]:
        """The modules themselves, but none once one is edited."""
        if not self._imported or any(_stamp(path) != stamp for path, stamp in self._imported.items()):
            return []
        modules = [each for each in sys.modules.values() if type(each) is type(sys)]
        return [
            each for each in modules if vars(each).get("__file__") in self._imported and each.__name__ != "__main__"
        ]

    def forget_if_edited(self) -> list[str]:
        """Returns the edited files. All the user's modules go, since each may hold on to another."""
        edited = [path for path, stamp in self._imported.items() if _stamp(path) != stamp]
        if edited:
            for name, module in list(sys.modules.items()):
                if type(module) is type(sys) and vars(module).get("__file__") in self._imported and name != "__main__":
                    del sys.modules[name]
                    parent, _, last = name.rpartition(".")
                    getattr(sys.modules.get(parent), "__dict__", {}).pop(last, None)
            self._imported.clear()
        return [os.fspath(path).removeprefix(f"{WORKSPACE}/")[:200] for path in edited[:10]]


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size
