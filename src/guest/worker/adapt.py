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


def _do_nothing(*_: object, **__: object) -> None:
    pass


def _keep_columns(pandas: Any) -> None:
    """It takes us for a terminal 80 wide, and would leave out what does not fit."""
    if hasattr(pandas, "set_option"):
        pandas.set_option("display.max_columns", 60)


def _add_fallback_fonts(font_manager: Any) -> None:
    from . import fonts

    fonts.add_fallbacks(font_manager)


def _send_definitions_along(_: object) -> None:
    from . import spawning

    spawning.send_definitions_along()


def _announce_connections(socket: Any) -> None:
    from . import sockets

    sockets.announce_connections(socket)


def _no_debugger(*_: object, **__: object) -> None:
    print("breakpoint() is ignored: there is no terminal to debug from.", file=sys.stderr)


class _Handle:
    """Nothing that was sent can be replaced, so an update is shown too."""

    def __init__(self, display: Callable[..., object]) -> None:
        self.display = self.update = display


def install(output: Display) -> None:
    def display(*values: object, raw: bool = False, display_id: object = None, **_: object) -> _Handle | None:
        """Shows each value as the last expression of a cell would be: as a picture, a file, a table or its repr."""
        for value in values:
            output.show(value, raw=raw)
        return _Handle(display) if display_id else None

    def show(value: object, *_: object, **__: object) -> None:
        output.show(value)

    def adopt_pyplot(pyplot: Any) -> None:
        # A function, since pyplot sets attributes on it when it picks a back end.
        pyplot.show = lambda *_, **__: output.show_open_figures()
        sys.modules["matplotlib.figure"].Figure.show = show

    def adopt_ipython(module: Any) -> None:
        module.display, module.update_display, module.clear_output = display, display, _do_nothing
        module.publish_display_data = lambda data, *_, **__: output.show(data, raw=True)

    hooks: dict[str, Callable[[Any], None]] = {
        # From 3.14 on, a pool's processes would start afresh, and so lack the functions that a cell defined.
        "multiprocessing.context": cpython.fork_by_default,
        "multiprocessing.popen_spawn_posix": _send_definitions_along,
        "multiprocessing.popen_forkserver": _send_definitions_along,
        "socket": _announce_connections,
        "pandas": _keep_columns,
        "matplotlib.font_manager": _add_fallback_fonts,
        # Each of these would look for a browser or a notebook.
        "matplotlib.pyplot": adopt_pyplot,
        "PIL.Image": lambda module: setattr(module.Image, "show", show),
        "plotly.basedatatypes": lambda module: setattr(module.BaseFigure, "show", show),
        "plotly.io._renderers": lambda module: setattr(module, "show", show),
        "altair": lambda module: setattr(module.TopLevelMixin, "show", show),
        "bokeh.io.showing": lambda module: setattr(module, "show", show),
        "bokeh.io.output": lambda module: setattr(module, "output_notebook", _do_nothing),
        "IPython.core.display_functions": adopt_ipython,
    }
    sys.meta_path.insert(0, _AfterImport(hooks))
    builtins.display = display  # type: ignore[attr-defined]
    sys.breakpointhook = _no_debugger
    # The site module's own exit() closes stdin on its way.
    builtins.exit = builtins.quit = lambda code=None: sys.exit(code)  # type: ignore[assignment]
