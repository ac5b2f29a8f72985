"""Light versions of what `typing` and `collections.abc` offer. Type checkers see the real ones.

Importing those would slow the start of each process, and add over a megabyte to each idle sandbox.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator, Sequence
    from typing import Any, Generic, NamedTuple, TypeVar
else:
    from .cpython import abc, tuple_field

    Awaitable, Callable, Coroutine, Generator = abc.Awaitable, abc.Callable, abc.Coroutine, abc.Generator
    Iterable, Iterator, Sequence = abc.Iterable, abc.Iterator, abc.Sequence
    Any, TypeVar = object, str

    class Generic:
        __slots__ = ()

        def __class_getitem__(cls, _: object) -> type:
            return cls

    class NamedTuple(tuple):
        """Takes its fields by position only."""

        __slots__ = ()

        def __new__(cls, *fields: object) -> tuple:
            return tuple.__new__(cls, fields)

        def __init_subclass__(cls) -> None:
            for index, name in enumerate(cls.__annotations__):
                setattr(cls, name, tuple_field(index))


Json = dict[str, Any]

__all__ = [
    "Any",
    "Awaitable",
    "Callable",
    "Coroutine",
    "Generator",
    "Generic",
    "Iterable",
    "Iterator",
    "Json",
    "NamedTuple",
    "Sequence",
    "TypeVar",
]
