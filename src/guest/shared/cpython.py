"""Every private or undocumented part of CPython that the guest uses. test/guest/test_cpython.py tries each.

Most are the C modules behind `signal`, `socket`, `json` and the like, under the public module's name. The public ones
would slow the start of each process, and add megabytes to each idle sandbox. Type checkers see the public ones.
"""

from __future__ import annotations

import _thread as thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket as socket
    import ast
    import heapq
    import pickle
    import signal
    import sqlite3 as sqlite
    from collections import abc, deque
    from collections.abc import Callable
    from importlib.machinery import PathFinder, SourceFileLoader
    from typing import Any
else:
    import _collections_abc as abc
    import _signal as signal
    from _collections import deque
    from _frozen_importlib_external import PathFinder, SourceFileLoader

    def __getattr__(name: str) -> object:
        """Not every process needs these, so each is loaded when it is first imported from here."""
        if name in ("ast", "heapq", "pickle", "socket"):
            return __import__(f"_{name}")
        if name == "sqlite":
            return __import__("_sqlite3")
        raise AttributeError(name)


__all__ = [
    "PathFinder",
    "SourceFileLoader",
    "abc",
    "ast",
    "deque",
    "heapq",
    "pickle",
    "signal",
    "socket",
    "sqlite",
    "thread",
]

_IMPORT_SYSTEM = sys.modules["_frozen_importlib_external"]


def tuple_field(index: int) -> object:
    """The descriptor of a named tuple's field."""
    return sys.modules["_collections"]._tuplegetter(index, None)


def json_encoder() -> Callable[[object, int], list[str]]:
    """Takes a value and 0. Gives the pieces of compact ASCII, and raises ValueError for nan."""
    import _json

    make: Any = _json.make_encoder
    return make(None, str, _json.encode_basestring_ascii, None, ":", ",", False, False, False)  # type: ignore[no-any-return]


def json_scanner() -> Callable[[str, int], tuple[Any, int]]:
    """Takes a text and an offset. Gives a value and its end. NaN and the infinities become None."""
    import _json

    class Options:
        strict, object_hook, object_pairs_hook, parse_float, parse_int = True, None, None, float, int
        parse_constant = staticmethod(lambda _: None)

    return _json.make_scanner(Options)  # type: ignore[arg-type]


def accept(server: Any) -> int:
    """The descriptor of a bare socket's next connection."""
    return int(server._accept()[0])


def thread_count() -> int:
    """Of the threads that Python has started, so without the main one."""
    return thread._count()


def at_fork_lists() -> list[list[Any]]:
    """The interpreter's own lists behind `os.register_at_fork`: before, after in the parent, after in the child."""
    import gc

    marks = {when: lambda: None for when in ("before", "after_in_parent", "after_in_child")}
    os.register_at_fork(**marks)
    found = [each for each in gc.get_referrers(*marks.values()) if type(each) is list]
    lists = [next(each for each in found if each[-1] is mark) for mark in marks.values()]
    for each in lists:
        each.pop()
    return lists


def invalidate_namespace_packages() -> None:
    """Has each look for its folders again. On 3.10, whose early releases lack the counter, it may do nothing."""
    paths = _IMPORT_SYSTEM._NamespacePath
    paths._epoch = getattr(paths, "_epoch", 0) + 1


def fork_by_default(context: Any) -> None:
    """Takes `multiprocessing.context`. Unlike `set_start_method`, this leaves the user free to choose another."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def loaded_sqlite() -> Any:
    """SQLite's C module, if anything has imported it."""
    return sys.modules.get("_sqlite3")


def remember_source(linecache: Any, name: str, source: str) -> None:
    """Lets tracebacks and `inspect` show code that is in no file."""
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)


def forget_source(linecache: Any, name: str) -> None:
    linecache.cache.pop(name, None)


def run_pth_file(site: Any, folder: str, name: str) -> None:
    site.addpackage(folder, name, None)


def add_user_site(site: Any) -> None:
    site.addusersitepackages(set(sys.path))


def run_customize_modules(site: Any) -> None:
    site.execsitecustomize()
    if site.ENABLE_USER_SITE:
        site.execusercustomize()


def disown_pools(objects: list[object]) -> None:
    """In a fork, which lacks their threads. An executor of threads starts new ones, and any other pool refuses work."""
    names = ("concurrent.futures.thread", "concurrent.futures.process", "multiprocessing.pool")
    kinds = ("ThreadPoolExecutor", "ProcessPoolExecutor", "Pool")
    threads, processes, pool = (getattr(sys.modules.get(n), kind, ()) for n, kind in zip(names, kinds, strict=True))
    each: Any
    for each in objects if threads or processes or pool else ():
        if issubclass(type(each), threads):
            each._threads, each._work_queue = set(), type(each._work_queue)()
            each._idle_semaphore = type(each._idle_semaphore)(0)
        elif issubclass(type(each), processes) and each._processes:
            each._broken = "A dry run cannot use the processes of a pool from an earlier call. Make a new one."
        elif issubclass(type(each), pool):
            each._state = "CLOSE"


def remembered_source(linecache: Any, name: str) -> str | None:
    entry = linecache.cache.get(name)
    return "".join(entry[2])[:-1] if entry and len(entry) == 4 else None


def set_locale(locale: str | None) -> str | None:
    """Gives the one that is then in force, or None if there is no such."""
    import _locale

    try:
        return _locale.setlocale(_locale.LC_ALL, locale)
    except _locale.Error:  # type: ignore[attr-defined]
        return None


def virtual_subclasses(kind: type) -> list[type]:
    """Those that were given to an abstract class's `register`."""
    import _abc

    references = _abc._get_dump(kind)[0] if "_abc_impl" in vars(kind) else ()
    return [each for reference in references if (each := reference())]


def address_of(view: memoryview) -> int:
    """Of its first item, which its `Py_buffer` begins with. That follows five words of the view's own."""
    import ctypes

    return ctypes.c_size_t.from_address(id(view) + object.__basicsize__ + 5 * 8).value


def memory_at(address: int, size: int) -> memoryview:
    import ctypes

    return memoryview((ctypes.c_ubyte * size).from_address(address) if size else bytearray()).cast("B")
