"""The few ways in which the worker differs from a plain `python`."""

from __future__ import annotations

import _frozen_importlib_external
import builtins
import os
import sys
from types import ModuleType

from ..shared.typing_lite import Any, Callable, Sequence
from . import own_modules
from . import streams as flood

_standard_path: list[str] = []


class standard_library:
    """Imports of ours made in this block cannot be shadowed by a user's file, such as `token.py`."""

    def __enter__(self) -> None:
        self._path, sys.path = sys.path, [*_standard_path]

    def __exit__(self, *_: object) -> None:
        sys.path = self._path


class _AfterImport:
    """Calls a function on a module as soon as it has been imported."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        spec = _frozen_importlib_external.PathFinder.find_spec(name, path) if name in self._hooks else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_hook(module: ModuleType) -> None:
                execute(module)
                self._hooks[name](module)

            loader.exec_module = execute_then_hook
        return spec


def forget_listings() -> None:
    """What `importlib.invalidate_caches` does. From 3.12 on, that spends 100 ms on importing `importlib.metadata`."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None or not os.path.isabs(folder):
            del sys.path_importer_cache[folder]
        elif hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()
    namespaces: Any = _frozen_importlib_external._NamespacePath  # type: ignore[attr-defined]
    namespaces._epoch = getattr(namespaces, "_epoch", 0) + 1


def _fork_by_default(context: Any) -> None:
    """From 3.14 on, workers would start afresh, and so lack the functions that a cell defined."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def _show_figures(pyplot: Any) -> None:
    from . import pictures

    pictures.adopt(pyplot)


def _show_images(module: Any) -> None:
    module.Image.show = lambda image, title=None: display(image)


def display(*values: object, **_: object) -> None:
    """Shows each value as the last expression of a cell would be: as a picture, a table or its repr."""
    from . import pictures
    from . import values as rendering

    for value in values:
        if not pictures.show(value):
            print(rendering.text(value))


def _no_debugger(*_: object, **__: object) -> None:
    print("breakpoint() is ignored: there is no terminal to debug from.", file=sys.stderr)


def install() -> None:
    _standard_path[:] = [entry for entry in sys.path if entry]
    hooks: dict[str, Callable[[Any], None]] = {
        "multiprocessing.context": _fork_by_default,
        "matplotlib.pyplot": _show_figures,
        "PIL.Image": _show_images,
        "IPython.display": lambda module: setattr(module, "display", display),
    }
    sys.meta_path.insert(0, _AfterImport(hooks))
    builtins.display = display  # type: ignore[attr-defined]
    sys.breakpointhook = _no_debugger
    flood.install()
    own_modules.install()
    # The site module's own exit() closes stdin on its way.
    builtins.exit = builtins.quit = lambda code=None: sys.exit(code)  # type: ignore[assignment]
