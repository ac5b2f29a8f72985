"""Pickles one variable at a time, so that each can fail alone, and keeps what they share.

An object that is held from several places is exported by the first variable that has it. Later ones refer to that.
"""

from __future__ import annotations

import enum
import functools
import io
import marshal
import pickle
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-not-found]

from ...shared import cpython

_ATOMS = frozenset((int, float, str, bytes, bool, complex, type(None)))
# A smaller buffer stays in the pickle, rather than take a file of its own.
_OWN_PART_BYTES = 1 << 16
_ATTRIBUTES = ("__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__", "__type_params__")

# The name of a variable, and a place among its exports. The first is the variable's own value.
Export = tuple[str, int]


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, sink: Any, namespace: dict[str, Any], known: Callable[[int], Export | str | None]) -> None:
        """`known` gives, by its id, what stands for an object that is not to be copied."""
        self.buffers: list[pickle.PickleBuffer] = []
        self.imports: set[Export] = set()
        self.code_files: set[str] = set()
        self._namespace, self._known = namespace, known
        self._met: list[object] = []
        super().__init__(sink, protocol=5, buffer_callback=self._is_in_band)

    def shared(self) -> list[object]:
        """After a dump: the objects in it that something else holds too."""
        met, self._met = self._met, []
        # Its parent, this list and the pickler's memo hold each object. The probe has as many holders.
        probe: list[object] = [[]]
        holders = [probe[0], probe[0]]
        alone = next(_reference_counts(probe))
        del holders
        found = {id(met[index]): index for index, count in enumerate(_reference_counts(met)) if count > alone}
        return [met[index] for index in found.values() if _has_identity(met[index])]

    def persistent_id(self, value: object) -> Export | str | None:
        if type(value) in _ATOMS:
            return None
        known = self._known(id(value))
        if known is None:
            self._met.append(value)
        elif not isinstance(known, str):
            self.imports.add(known)
        return known

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is FunctionType and value.__globals__ is self._namespace:
            return _function(value)
        if kind is CellType:
            return _cell(value)
        if kind is CodeType:
            # cloudpickle would drop the name of its cell, by which a traceback finds the source.
            self.code_files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        if kind is cpython.cached_function_type() and value.__module__ == "__main__":
            options = value.cache_parameters()
            return _Result(functools.lru_cache, options["maxsize"], options["typed"]), (value.__wrapped__,)
        if issubclass(kind, io.IOBase) and not issubclass(kind, (io.StringIO, io.BytesIO)):
            # cloudpickle would give back its text, and numpy a copy that no longer leads to the file.
            raise pickle.PicklingError("a file cannot be kept open")
        if kind.__name__ == "memmap" and getattr(value, "filename", None):
            raise pickle.PicklingError("a file cannot be kept mapped")
        if kind.__module__ == "__main__" and kind.__reduce__ is BaseException.__reduce__:
            # Its `__init__` would run again, on the message that it has made.
            return BaseException.__new__, (kind, *value.args), vars(value)
        reduced = super().reducer_override(value)
        return (
            _with_members(value, reduced)
            if issubclass(kind, enum.EnumMeta) and reduced is not NotImplemented
            else reduced
        )

    def _is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _OWN_PART_BYTES:
            return True
        self.buffers.append(buffer)
        return False


def _reference_counts(objects: list[object]) -> Any:
    return map(sys.getrefcount, objects)


def _has_identity(value: Any) -> bool:
    """Whether a copy could be told from it. What is pickled by name comes back as itself anyway."""
    kind = type(value)
    if kind in (tuple, frozenset):
        return any(map(_has_identity, value))
    if issubclass(kind, (type, FunctionType)):
        return bool(value.__module__ == "__main__")
    if issubclass(kind, (ModuleType, BuiltinFunctionType)) or kind in _ATOMS:
        return False
    hasher: object = kind.__hash__
    return hasher in (None, object.__hash__) or hasattr(kind, "__slots__") or bool(kind.__dictoffset__)


def _function(function: FunctionType) -> tuple[Any, ...]:
    """cloudpickle would copy its globals, so that it no longer saw them change."""
    # From 3.14 on they are worked out when asked for, and may name what does not exist.
    annotations = ["__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"]
    attributes = {name: getattr(function, name) for name in (*_ATTRIBUTES, *annotations) if hasattr(function, name)}
    parts = function.__code__, function.__globals__, function.__name__, None, function.__closure__
    return FunctionType, parts, (None, attributes)


def _with_members(kind: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """cloudpickle drops what an enum's `__init__` gave its members. Loading the state's unused half sets it."""
    own = [(member, *item) for member in kind for item in vars(member).items() if not item[0].startswith("_")]
    return *reduced[:2], (reduced[2][0], [_Result(setattr, *each) for each in own]), *reduced[3:]


def _cell(cell: CellType) -> tuple[Any, ...]:
    try:
        return CellType, (), (None, {"cell_contents": cell.cell_contents})
    except ValueError:
        return CellType, ()


class _Result:
    """Is loaded as what the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments

    def __call__(self, *arguments: object) -> object:
        return self._function(*self._arguments)(*arguments)
