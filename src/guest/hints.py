"""Light stand-ins for `typing`, `collections.abc` and `signal`. Type checkers see the real ones.

Importing those would slow the start of each process, and add over a megabyte to each idle sandbox.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator, Sequence
    from typing import Any, Generic, NamedTuple, TypeVar
else:
    import _signal as signal
    from _collections_abc import Awaitable, Callable, Coroutine, Generator, Iterable, Iterator, Sequence

    Any, TypeVar = object, str

    class Generic:
        __slots__ = ()

        def __class_getitem__(cls, _: object) -> type:
            return cls

    class _Fields(type):
        def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> type:
            if not bases:
                return super().__new__(cls, name, bases, body)
            return __import__("collections").namedtuple(name, body["__annotations__"])

    class NamedTuple(metaclass=_Fields):
        pass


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
    "signal",
]
