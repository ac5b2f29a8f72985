"""Loads saved variables, one at a time. The supervisor hears which, so it knows whom to blame for a hang or a crash."""

from __future__ import annotations

import binascii
import contextlib
import importlib
import io
import linecache
import mmap
import os
import pickle
from collections.abc import Generator
from typing import Any

from ...shared import codec, cpython
from ...shared.layout import ABI, MAX_DESCRIPTORS
from ...shared.typing_lite import Json
from ..cell import Cells
from ..protocol import Protocol
from . import module_objects, pickling, references, setting, states
from .plain import ATOMS

# It has a rebuilder too.
_REGISTERED = pickling


def load(request: Json, cells: Cells, protocol: Protocol) -> Json:
    """Gives why, for each variable that did not load, and what else differs. `left_out` is not to be tried."""
    snapshot, failed = request["snapshot"], dict(request["left_out"])
    loader = _Loader(snapshot, cells.namespace, protocol)
    differences = setting.apply(snapshot["setting"], cells)
    cells.count = max(cells.count, request["cells"])
    cells.usage.recall(snapshot.get("usage", {}))
    with contextlib.suppress(OSError):
        for name, text in codec.decode(_Part(protocol, snapshot["sources"]).readall()).items():
            cpython.remember_source(linecache, name, text)
    for module in snapshot["setting"]["submodules"]:
        if f"import {module}" not in failed:
            protocol.send({"loading": f"import {module}"})
            with contextlib.suppress(BaseException):
                importlib.import_module(module)
    # An object's `__setstate__` or `__hash__` may use a global that comes after it, so such ones get a second turn.
    waiting = [entry for entry in snapshot["kept"] if entry["name"] not in failed]
    for _ in range(2):
        entries, waiting = waiting, []
        for entry in entries:
            protocol.send({"loading": entry["name"]})
            try:
                cells.namespace[entry["name"]] = loader.load(entry)
                failed.pop(entry["name"], None)
            except BaseException as error:
                failed[entry["name"]] = _cause(error)
                waiting += [entry] if isinstance(error, (NameError, _Unloadable)) else []
    for entry in snapshot.get("states", ()):
        if (name := entry["name"]) not in failed:
            protocol.send({"loading": name})
            try:
                differences += filter(None, [states.apply(entry["key"], loader.load(entry))])
            except BaseException as error:
                failed[name] = _cause(error)
        differences += [f"{name} {failed.pop(name)}"] if name in failed else []
    _note_losses(snapshot, cells, failed, is_exact=not differences)
    return {"failed": failed, "differences": differences}


def _cause(error: BaseException) -> str:
    cause = str(error) if isinstance(error, _Unloadable) else f"{type(error).__name__}: {error}"
    return f"could not be loaded: {cause[:150]}"


def _note_losses(snapshot: Json, cells: Cells, failed: dict[str, str], *, is_exact: bool) -> None:
    cells.missing.update({entry["name"]: entry["why"] for entry in snapshot["lost"]})
    cells.missing.update(
        {entry["name"]: failed[entry["name"]] for entry in snapshot["kept"] if entry["name"] in failed}
    )
    if not is_exact or failed or snapshot["lost"] or snapshot.get("differences", True):
        # The next save cannot continue from this one.
        cells.usage.last_not_simple = cells.count + 1


class _Unloadable(Exception):
    pass


class _Loader:
    def __init__(self, snapshot: Json, namespace: dict[str, Any], protocol: Protocol) -> None:
        self._protocol = protocol
        self._same_python = snapshot["abi"] == ABI
        entries = [*snapshot["kept"], *snapshot.get("states", ())]
        self._needed = {other for entry in entries for other in entry.get("needs", ())}
        self._own = references.by_name(namespace)
        self._exports: dict[str, list[object]] = {}
        self._atoms: dict[str, object] = {}

    def load(self, entry: Json) -> object:
        name = entry["name"]
        missing = [
            other for other in entry.get("needs", [entry.get("same_as")]) if other and other not in self._exports
        ]
        if missing and "alone" not in entry:
            raise _Unloadable(f"it holds `{missing[0]}`")
        if entry.get("code") and not self._same_python:
            raise _Unloadable("it has code of another version of Python")
        if "same_as" in entry:
            return self._exports[entry["same_as"]][0]
        if "module" in entry:
            return importlib.import_module(entry["module"])
        if "parts" not in entry:
            self._exports[name] = [references.resolve(":".join(entry["origin"]))]
            return self._exports[name][0]
        stream, *buffers = entry["alone" if missing else "parts"]
        with io.BufferedReader(_Part(self._protocol, stream)) as file:
            unpickler = _Unpickler(file, buffers=(_whole(self._protocol, part) for part in buffers))
            unpickler.own, unpickler.exports, unpickler.protocol = self._own, self._exports, self._protocol
            value = unpickler.load()
            for _ in range(entry.get("follow_alone" if missing else "follow", 0)):
                unpickler.load()
            if "origin" in entry:
                with contextlib.suppress(ImportError, AttributeError):
                    value = module_objects.filled(references.resolve(":".join(entry["origin"])), value)
            self._exports[name] = [value, *(unpickler.load() if name in self._needed else ())]
        # After `b = a`, the two are one object.
        return self._atoms.setdefault(str(stream), value) if "plain" in entry and type(value) in ATOMS else value


class _Unpickler(pickle.Unpickler):
    own: dict[str, object]
    exports: dict[str, list[object]]
    protocol: Protocol

    def persistent_load(self, key: Any) -> object:
        if isinstance(key, str):
            return self.own[key] if key in self.own else references.resolve(key)
        return _Part(self.protocol, key) if isinstance(key, dict) else self.exports[key[0]][key[1]]


class _Part(io.RawIOBase):
    """Reads chunks straight from their files, which the supervisor checks and opens."""

    def __init__(self, protocol: Protocol, part: Json) -> None:
        self._files = _files(protocol, part["chunks"])
        self._file: io.FileIO | io.BytesIO | None = io.BytesIO(binascii.a2b_base64(part.get("data", "")))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._file:
            if count := self._file.readinto(buffer):
                return count
            self._file = next(self._files, None)
        return 0

    def fill(self, rest: memoryview) -> None:
        with self:
            while rest and (count := self.readinto(rest)):
                rest = rest[count:]

    def close(self) -> None:
        self._files.close()
        super().close()


def _files(protocol: Protocol, chunks: list[str]) -> Generator[io.FileIO, None, None]:
    for start in range(0, len(chunks), MAX_DESCRIPTORS):
        wanted = chunks[start : start + MAX_DESCRIPTORS]
        protocol.send({"chunks": wanted})
        fds = protocol.receive()[1]
        try:
            if len(fds) != len(wanted):
                raise OSError("its saved copy is damaged")
            yield from (io.FileIO(fd, closefd=False) for fd in fds)
        finally:
            for fd in fds:
                os.close(fd)


class _Loaded(mmap.mmap):
    """Unlike a bytearray, a map is not filled with zeros first, which takes as long as the reading."""


def _whole(protocol: Protocol, part: Json) -> mmap.mmap:
    content = _Loaded(-1, part["size"], flags=mmap.MAP_PRIVATE)
    _Part(protocol, part).fill(memoryview(content))
    return content
