"""How to pickle what its own pickle gets wrong. A reducer takes the object apart, and a rebuilder puts it together."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import WrapperDescriptorType
from typing import Any, TypeVar

from ...shared.layout import USERS_FOLDERS
from ..usage import Usage
from .parts import Memory

Function = TypeVar("Function", bound=Callable[..., Any])
# What `__reduce__` would return, or None to leave it to that.
Reduction = tuple[Any, ...] | None

# By the full name of a class. Each serves its subclasses too.
REDUCERS: dict[str, Callable[[Any, Notes], Reduction]] = {}
# Pickles name these, so a name and its arguments are part of the stored format, and stay.
REBUILDERS: dict[str, Callable[..., Any]] = {}


def reduces(*classes: str) -> Callable[[Function], Function]:
    def register(reducer: Function) -> Function:
        REDUCERS.update(dict.fromkeys(classes, reducer))
        return reducer

    return register


def rebuilder(function: Function) -> Function:
    REBUILDERS[function.__name__] = function
    return function


class Call:
    """Is loaded as what the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


class Notes:
    """What reducers know of the save, and what they have to add to one variable's pickle."""

    def __init__(self, namespace: dict[str, Any], usage: Usage, memory: Memory, patched: set[int]) -> None:
        """`patched` has the ids of what cells have put into modules, which a new import will not make."""
        self.namespace, self.usage, self.memory, self.patched = namespace, usage, memory, patched
        # To be called once the whole value is there.
        self.afterwards: list[Call] = []
        # Each continues a sentence that begins with the variable's name.
        self.differences: dict[str, None] = {}
        self.code_files: set[str] = set()

    def differs(self, how: str) -> None:
        self.differences[how] = None


def is_from_a_cell(definition: Any) -> bool:
    return bool(definition.__module__ == "__main__")


def is_users(module: str) -> bool:
    """Whether it is the cells' own, or a file of the workspace."""
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return module == "__main__" or (str(file).startswith(USERS_FOLDERS) and "/site-packages/" not in str(file))


def is_in_python(kind: type) -> bool:
    """Whether a `class` statement made it, so that all of an instance is in its attributes."""
    on_the_heap, immutable = 1 << 9, 1 << 8
    file = getattr(sys.modules.get(kind.__module__), "__file__", ".py")
    has_compiled_methods = any(
        type(each) is WrapperDescriptorType and each.__objclass__ is kind for each in vars(kind).values()
    )
    is_changeable = kind.__flags__ & (on_the_heap | immutable) == on_the_heap
    return is_changeable and str(file).endswith(".py") and not has_compiled_methods


def hasher_of(kind: type) -> object:
    """Past any descriptor: that of a `MagicMock` makes another mock when it is read."""
    return next(vars(each)["__hash__"] for each in kind.__mro__ if "__hash__" in vars(each))


def is_hashed_by_identity(kind: type) -> bool:
    return hasher_of(kind) is object.__hash__


def attributes_of(value: object) -> dict[str, Any]:
    """Its `__dict__`, past any code of its class."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def with_attributes(value: object, attributes: dict[str, Any]) -> Reduction:
    """For an object of which these are all, whatever its `__getstate__` and `__setstate__` would do."""
    return object.__new__, (type(value),), attributes, None, None, set_attributes


@rebuilder
def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    attributes_of(value).update(attributes)
