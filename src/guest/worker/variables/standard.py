"""The standard library's objects that have no pickle, or one that loses something."""

from __future__ import annotations

import gc
import io
import operator
import os
import pickle
import types
import weakref
from typing import Any

from ...shared import cpython, sets
from .reducing import (
    Call,
    Notes,
    Reduction,
    is_from_a_cell,
    is_hashed_by_identity,
    rebuilder,
    reduces,
    set_attributes,
    with_attributes,
)

_LARGEST_ARRANGED_SET = 1_000_000
_VIEWS = [f"builtins.{kind}_{part}" for kind in ("dict", "odict") for part in ("keys", "values", "items")]


@reduces(*_VIEWS)
def _view_of_a_dict(view: object, _: Notes) -> Reduction:
    return operator.methodcaller(type(view).__name__.partition("_")[2]), (gc.get_referents(view)[0],)


@reduces("builtins.mappingproxy")
def _read_only_dict(proxy: Any, _: Notes) -> Reduction:
    return types.MappingProxyType, (gc.get_referents(proxy)[0],)


def keep_order(members: set[Any] | frozenset[Any], notes: Notes) -> None:
    """A set's order comes of its past. Adding the same members to a new one gives another."""
    if any(is_from_a_cell(kind) and is_hashed_by_identity(kind) for kind in set(map(type, members))):
        if len(members) > 1:
            notes.differs("has a set of objects, which is in another order")
    elif len(members) > _LARGEST_ARRANGED_SET or not sets.KNOWN:
        notes.differs("has a set that may be in another order")
    elif (layout := sets.layout_of(members)) != sets.layout_of(set(iter(members))):
        notes.afterwards.append(Call(arrange_set, members, *layout))


@rebuilder
def arrange_set(members: set[Any], *layout: Any) -> None:
    sets.arrange(members, *layout)


@reduces("builtins.memoryview")
def _slice_of_a_buffer(view: memoryview, notes: Notes) -> Reduction:
    if view.ndim > 1 and not view.c_contiguous:
        raise pickle.PicklingError("a memoryview with gaps in several dimensions cannot be kept")
    whole = memoryview(view.obj)
    if not whole.c_contiguous:
        notes.differs("has a memoryview that is now a copy")
        return memoryview_of, (view.tobytes(), 0, view.format, view.shape, 1, view.readonly)
    step = view.strides[0] // view.itemsize if view.strides and view.ndim == 1 else 1
    offset = cpython.address_of(view) - cpython.address_of(whole)
    return memoryview_of, (view.obj, offset, view.format, view.shape, step, view.readonly)


@rebuilder
def memoryview_of(owner: Any, offset: int, kind: Any, shape: list[int], step: int, readonly: bool) -> memoryview:
    import math
    import struct

    size, count, whole = struct.calcsize(kind), math.prod(shape), memoryview(owner)
    reach = (count - 1) * step * size
    raw = whole.cast("B")[offset + min(0, reach) : offset + max(0, reach) + size] if count else whole[:0]
    view = raw if not count else raw.cast(kind, shape) if step == 1 else raw.cast(kind)[::step]
    return view.toreadonly() if readonly else view


@reduces("_io._IOBase")
def _file(file: Any, _: Notes) -> Reduction:
    """`with open(...) as f` leaves a closed one behind."""
    kind = type(file)
    if issubclass(kind, (io.StringIO, io.BytesIO)):
        return (closed_file, (kind, "", "", None)) if file.closed and kind.__module__ == "_io" else None
    if kind.__module__ != "_io" or not file.closed:
        raise pickle.PicklingError("a file cannot be kept open")
    return closed_file, (kind, file.name, file.mode, getattr(file, "encoding", None))


@rebuilder
def closed_file(kind: type, name: object, mode: str, encoding: str | None) -> object:
    if not mode:
        (file := kind()).close()
        return file
    buffering = 0 if kind is io.FileIO else -1
    with open(name, mode, buffering, encoding, opener=lambda *_: os.open(os.devnull, os.O_RDWR)) as file:  # type: ignore[call-overload]
        return file


@reduces("_thread.lock", "_thread.RLock")
def _lock(lock: Any, _: Notes) -> Reduction:
    if not repr(lock).startswith("<unlocked"):
        raise pickle.PicklingError("it has a lock that is held")
    return cpython.thread.RLock if "RLock" in type(lock).__name__ else cpython.thread.allocate_lock, ()


@reduces("threading.Thread")
def _thread(*_: object) -> Reduction:
    raise pickle.PicklingError("a thread cannot be kept")


@reduces("subprocess.Popen")
def _process(process: Any, _: Notes) -> Reduction:
    if process.returncode is None:
        raise pickle.PicklingError("a running process cannot be kept")
    return None


@reduces("weakref.ReferenceType", "builtins.weakref")
def _weak_reference(reference: Any, _: Notes) -> Reduction:
    if reference.__callback__ or type(reference) is not weakref.ref:
        return None
    return weakref.ref, (Call(set) if reference() is None else reference(),)


@reduces("weakref.WeakKeyDictionary", "weakref.WeakValueDictionary")
def _weak_dict(mapping: Any, _: Notes) -> Reduction:
    return type(mapping), (), None, None, iter(list(mapping.items()))


@reduces("_weakrefset.WeakSet")
def _weak_set(members: Any, _: Notes) -> Reduction:
    return type(members), (list(members),)


@reduces("re.Match")
def _match(match: Any, _: Notes) -> Reduction:
    """It is found again, in one of the ways in which it can have been."""
    ways = [(way, match.pos) for way in ("search", "match", "fullmatch")]
    for way, start in [*ways, ("match", match.start())]:
        arguments = match.string, start, match.endpos
        if (found := getattr(match.re, way)(*arguments)) and found.regs == match.regs:
            return getattr(match.re, way), arguments
    return None


@reduces("bs4.BeautifulSoup")
def _document(soup: object, _: Notes) -> Reduction:
    """Its own pickle is its markup, so a variable that holds one of its tags would no longer be in it."""
    return with_attributes(soup, vars(soup))


@reduces("plotly.basedatatypes.BaseFigure", "plotly.basedatatypes.BasePlotlyType")
def _chart(chart: object, _: Notes) -> Reduction:
    """Its own pickle is its JSON, in which an array is text, and a trace no longer belongs to its figure."""
    return with_attributes(chart, vars(chart))


@reduces("matplotlib.cbook.CallbackRegistry")
def _callbacks(registry: Any, _: Notes) -> Reduction:
    """Its own pickle drops most, so a colour bar would no longer follow its image. A new canvas connects its own."""
    state = registry.__getstate__()
    for signal, references in registry.callbacks.items():
        for key, function in [(key, reference()) for key, reference in references.items()]:
            if function and ".backend" not in type(getattr(function, "__self__", None)).__module__:
                state["callbacks"][signal][key] = function
    return object.__new__, (type(registry),), state


@reduces("logging.Handler")
def _handler(handler: Any, notes: Notes) -> Reduction:
    state = {name: value for name, value in vars(handler).items() if name != "lock"}
    is_open = bool(state.get("baseFilename") and state.get("stream"))
    notes.afterwards.append(Call(resume_handler, handler, is_open))
    return with_attributes(handler, {**state, "stream": None} if is_open else state)


@rebuilder
def resume_handler(handler: Any, is_open: bool) -> None:
    """Whatever its mode was, it continues at the end of its file."""
    handler.createLock()
    if is_open:
        path = handler.baseFilename if os.path.exists(handler.baseFilename) else os.devnull
        set_attributes(handler, {"stream": open(path, "a", encoding=handler.encoding, errors=handler.errors)})  # noqa: SIM115
