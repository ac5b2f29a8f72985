"""Libraries imported while a sandbox waits in the pool, in a way that the session cannot tell.

They are imported, then taken out of `sys.modules` and put aside, with all that they imported in their turn. An import
that finds the same file gets the package back, with those that it refers to. Most compiled libraries cannot be loaded
twice, so where a new import would differ and is not possible, the code is told.
"""

from __future__ import annotations

import builtins
import gc
import os
import sys
from types import FunctionType, ModuleType, SimpleNamespace

from ..shared import cpython
from ..shared.layout import READ_AT_IMPORT
from ..shared.typing_lite import Any
from .importing import StandardLibrary


class Preloaded:
    """Also the finder that hands back what was put aside."""

    def __init__(self) -> None:
        # The modules of each top-level package.
        self._aside: dict[str, dict[str, Any]] = {}
        # The packages that each refers to, directly or not.
        self._needs: dict[str, set[str]] = {}
        self._environment: dict[str, str] = {}
        self._plot_settings: object = None
        # The folders that they came from.
        self._path: list[str] = []

    def load(self, names: list[str], stdlib: StandardLibrary) -> list[str]:
        """Returns the packages that it has put aside."""
        self._environment, before = dict(os.environ), set(sys.modules)
        with stdlib.only():
            self._path = sys.path[:]
            for name in names:
                try:
                    builtins.__import__(name)
                except Exception:
                    continue
        packages = {name for name in sys.modules.keys() - before if "." not in name and _has_files(name)}
        for name in [name for name in sys.modules if _top(name) in packages]:
            self._aside.setdefault(_top(name), {})[name] = sys.modules.pop(name)
        direct = {package: _referred_to(modules) & packages for package, modules in self._aside.items()}
        self._needs = {package: _reachable(package, direct) for package in packages}
        self._plot_settings = self._read_plot_settings()
        sys.meta_path.insert(0, self)
        gc.collect()
        gc.freeze()
        return sorted(packages)

    def hold_on_to(self, changed: list[str]) -> None:
        """A package that has changed stays as it was if another refers to it, as though it had been imported."""
        for package in self._aside.keys() - set(changed):
            for needed in self._needs[package].intersection(changed):
                sys.modules.update(self._aside.pop(needed, {}))

    def find_spec(self, name: str, *_: object) -> Any:
        if name == "matplotlib" and self._read_plot_settings() != self._plot_settings:
            self._aside = {key: each for key, each in self._aside.items() if name not in {key, *self._needs[key]}}
        modules = self._aside.get(name)
        if not modules or not (spec := _found_again(modules[name])):
            return None
        own_spec = modules[name].__spec__

        def hand_back(module: ModuleType) -> None:
            module.__spec__ = own_spec
            self._hand_back(name)

        # The loader is kept for its other methods, which runpy and pkgutil call. A namespace package has none.
        spec.loader = spec.loader or SimpleNamespace()
        spec.loader.create_module, spec.loader.exec_module = lambda _: modules[name], hand_back
        return spec

    def _hand_back(self, name: str) -> None:
        unheeded: list[str] = []
        # A search for each of a hundred packages would take longer than the rest.
        doubtful = (self._names_elsewhere() | sys.modules.keys()) - {name}
        for package in {name, *self._needs[name]}:
            if not (modules := self._aside.get(package)):
                continue
            if package not in doubtful or (package not in sys.modules and _found_again(modules[package])):
                sys.modules.update(self._aside.pop(package, modules))
                unheeded += self._changed_variables(READ_AT_IMPORT.get(package, ()))
            elif package not in sys.stdlib_module_names:
                unheeded.append(f"your own {package}")
        if unheeded:
            advice = "If that matters, call reset_session with keep_variables, and import it again."
            print(f"{name} was loaded ahead of time, without {', '.join(sorted(unheeded))}. {advice}", file=sys.stderr)

    def _names_elsewhere(self) -> set[str]:
        """In the folders of `sys.path` that the session has brought."""
        names: set[str] = set()
        for folder in set(sys.path).difference(self._path):
            try:
                names.update(map(_top, os.listdir(os.fsdecode(folder) or ".")))
            except (OSError, TypeError):
                continue
        return names

    def _changed_variables(self, prefixes: tuple[str, ...]) -> list[str]:
        names = {name for name in (*os.environ, *self._environment) if name.startswith(prefixes)} if prefixes else ()
        return [name for name in names if os.environ.get(name) != self._environment.get(name)]

    def _read_plot_settings(self) -> object:
        """What matplotlib reads as it loads. It can be loaded a second time."""
        if "matplotlib" not in self._aside:
            return None
        library = self._aside["matplotlib"]["matplotlib"]
        with open(library.matplotlib_fname(), "rb") as file:
            has_styles = os.path.isdir(f"{library.get_configdir()}/stylelib")
            return file.read(), has_styles, self._changed_variables(("MPL", "MATPLOTLIB"))


def _top(name: str) -> str:
    return name.partition(".")[0]


def _has_files(name: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    return bool(spec and spec.name == name and (spec.has_location or spec.submodule_search_locations))


def _found_again(module: Any) -> Any:
    """A new spec, unless an import would now find another file, such as the user's own."""
    spec = cpython.PathFinder.find_spec(module.__spec__.name)
    return spec if spec and spec.origin == module.__spec__.origin else None


def _referred_to(modules: dict[str, Any]) -> set[str]:
    values = [value for module in modules.values() if type(module) is ModuleType for value in vars(module).values()]
    names = {value.__name__ for value in values if type(value) is ModuleType}
    names |= {str(value.__module__) for value in values if issubclass(type(value), (type, FunctionType))}
    return set(map(_top, names))


def _reachable(start: str, direct: dict[str, set[str]]) -> set[str]:
    found, waiting = {start}, [start]
    while waiting:
        new = direct[waiting.pop()] - found
        found |= new
        waiting += new
    return found - {start}
