"""Libraries imported while a sandbox waits in the pool, in a way that the session cannot tell.

They are imported, then taken out of `sys.modules` and put aside. The first import of one brings back all of it, and
whatever it imported in its turn. Those still aside when packages change are forgotten, so the new version loads.
"""

from __future__ import annotations

import builtins
import gc
import os
import sys
from types import ModuleType

from ..shared.layout import USERS_FOLDERS
from ..shared.typing_lite import Any
from .importing import StandardLibrary

_READ_AT_IMPORT = ("MPL", "MATPLOTLIB", "NPY_", "NUMPY_", "PANDAS_", "OPENBLAS_", "OMP_", "ARROW_")


class Preloaded:
    """Also the finder and loader that hands back what was put aside."""

    def __init__(self) -> None:
        # In the order of loading. Each step may have used those before it, so they come back, or go, in order.
        self._steps: list[dict[str, ModuleType]] = []
        self._environment: dict[str, str] = {}

    def load(self, names: list[str], stdlib: StandardLibrary) -> None:
        self._environment.update(os.environ)
        with stdlib.only():
            for name in names:
                before = set(sys.modules)
                try:
                    builtins.__import__(name)
                except Exception:
                    continue
                finally:
                    self._steps.append(
                        {new: sys.modules[new] for new in sys.modules.keys() - before if not _stays(new)}
                    )
        for step in self._steps:
            for name in step:
                del sys.modules[name]
        sys.meta_path.insert(0, self)
        gc.collect()
        gc.freeze()

    def drop_unused(self, changed: list[str]) -> None:
        for index, step in enumerate(self._steps):
            if any(name in step for name in changed):
                del self._steps[index:]
                return

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        index = next((index for index, step in enumerate(self._steps) if name in step), None)
        if index is None:
            return None
        if _is_shadowed(name) or self._is_tuned():
            self._steps.clear()
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, loader_state=index)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, placeholder: Any) -> None:
        """The import system returns whatever `sys.modules` holds after this."""
        count = placeholder.__spec__.loader_state + 1
        for step in self._steps[:count]:
            sys.modules.update(step)
        del self._steps[:count]

    def _is_tuned(self) -> bool:
        """Whether code has set a variable that these libraries read as they load."""
        return any(
            self._environment.get(name) != value
            for name, value in os.environ.items()
            if name.startswith(_READ_AT_IMPORT)
        )


def _stays(name: str) -> bool:
    top = name.partition(".")[0]
    return top in sys.stdlib_module_names or top == "_pymcp"


def _is_shadowed(name: str) -> bool:
    top = name.partition(".")[0]
    own = [folder or "." for folder in sys.path if not folder or folder.startswith(USERS_FOLDERS)]
    return any(os.path.exists(f"{folder}/{top}{end}") for folder in own for end in (".py", "/__init__.py"))
