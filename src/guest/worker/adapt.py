"""The few ways in which the worker differs from a plain `python`."""

from __future__ import annotations

import builtins
import sys
from types import ModuleType

from ..shared import cpython
from ..shared.typing_lite import Any, Callable, Sequence
from .display import Display


class _AfterImport:
    """Calls a function on a module as soon as it has been imported."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> Any:
        spec = cpython.PathFinder.find_spec(name, path) if name in self._hooks else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_then_hook(module: ModuleType) -> None:
                execute(module)
                self._hooks[name](module)

            loader.exec_module = execute_then_hook
        return spec


def _no_debugger(*_: object, **__: object) -> None:
    print("breakpoint() is ignored: there is no terminal to debug from.", file=sys.stderr)


def install(output: Display) -> None:
    def display(*values: object, **_: object) -> None:
        """Shows each value as the last expression of a cell would be: as a picture, a table or its repr."""
        for value in values:
            output.show(value)

    def show_images(module: Any) -> None:
        module.Image.show = lambda image, title=None: display(image)

    hooks: dict[str, Callable[[Any], None]] = {
        # From 3.14 on, a pool's processes would start afresh, and so lack the functions that a cell defined.
        "multiprocessing.context": cpython.fork_by_default,
        "matplotlib.pyplot": lambda pyplot: output.pictures.adopt(pyplot),
        "PIL.Image": show_images,
        "IPython.display": lambda module: setattr(module, "display", display),
    }
    sys.meta_path.insert(0, _AfterImport(hooks))
    builtins.display = display  # type: ignore[attr-defined]
    sys.breakpointhook = _no_debugger
    # The site module's own exit() closes stdin on its way.
    builtins.exit = builtins.quit = lambda code=None: sys.exit(code)  # type: ignore[assignment]
