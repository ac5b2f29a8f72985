"""Loads saved variables, one at a time. The supervisor hears which, so it knows whom to blame for a hang or a crash."""

from __future__ import annotations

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
from . import module_objects, references, setting


def load(request: Json, cells: Cells, protocol: Protocol) -> dict[str, str]:
    """Returns why, for each variable that did not load. `left_out` has the same for those that are not to be tried."""
    snapshot, failed = request["snapshot"], dict(request["left_out"])
    loader = _Loader(snapshot, cells.namespace, protocol)
    setting.apply(snapshot["setting"], cells)
    try:
        for name, text in codec.decode(bytes(_whole(protocol, snapshot["sources"]))).items():
            cpython.remember_source(linecache, name, text)
    except OSError:
        pass
    for module in snapshot["setting"]["submodules"]:
        if f"import {module}" not in failed:
            protocol.send({"loading": f"import {module}"})
            try:
                importlib.import_module(module)
            except BaseException:
                continue
    # An object's `__setstate__` or `__hash__` may use a global that comes after it, so such ones get a second turn.
    waiting = [entry for entry in snapshot["kept"] if entry["name"] not in failed]
    for _ in range(2):
        entries, waiting = waiting, []
        for entry in entries:
            protocol.send({"loading": entry["name"]})
            try:
                loader.load(entry)
                failed.pop(entry["name"], None)
            except BaseException as error:
                cause = str(error) if isinstance(error, _Unloadable) else f"{type(error).__name__}: {error}"
                failed[entry["name"]] = f"could not be loaded: {cause[:150]}"
                waiting += [entry] if isinstance(error, (NameError, _Unloadable)) else []
    return failed


class _Unloadable(Exception):
    pass


class _Loader:
    def __init__(self, snapshot: Json, namespace: dict[str, Any], protocol: Protocol) -> None:
        self._namespace, self._protocol = namespace, protocol
        self._same_python = snapshot["abi"] == ABI
        self._needed = {other for entry in snapshot["kept"] for other in entry.get("needs", ())}
        self._own = references.by_name(namespace)
        self._exports: dict[str, list[object]] = {}

    def load(self, entry: Json) -> None:
        name = entry["name"]
        needs = entry["needs"] if "needs" in entry else [entry["same_as"]]
        missing = [other for other in needs if other not in self._exports]
        if missing and "alone" not in entry:
            raise _Unloadable(f"it holds `{missing[0]}`")
        if entry.get("code") and not self._same_python:
            raise _Unloadable("it has code of another version of Python")
        if "same_as" in entry:
            self._namespace[name] = self._exports[entry["same_as"]][0]
            return
        if "parts" not in entry:
            self._exports[name] = [_of_module(*entry["origin"])]
            self._namespace[name] = self._exports[name][0]
            return
        stream, *buffers = entry["alone" if missing else "parts"]
        file = io.BufferedReader(_Part(self._protocol, stream))
        unpickler = _Unpickler(file, buffers=(_whole(self._protocol, part) for part in buffers))
        unpickler.own, unpickler.exports = self._own, self._exports
        with file:
            value = unpickler.load()
            if "origin" in entry:
                with contextlib.suppress(ImportError, AttributeError):
                    value = module_objects.filled(_of_module(*entry["origin"]), value)
            self._exports[name] = [value, *(unpickler.load() if name in self._needed else ())]
        self._namespace[name] = value


def _of_module(module: str, attribute: str) -> object:
    return getattr(importlib.import_module(module), attribute)


class _Unpickler(pickle.Unpickler):
    own: dict[str, object]
    exports: dict[str, list[object]]

    def persistent_load(self, key: Any) -> object:
        return self.own[key] if isinstance(key, str) else self.exports[key[0]][key[1]]


class _Part(io.RawIOBase):
    """Reads chunks straight from their files, which the supervisor checks and opens."""

    def __init__(self, protocol: Protocol, part: Json) -> None:
        self._files = _files(protocol, part["chunks"])
        self._file: io.FileIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if count := self._file.readinto(buffer) if self._file else 0:
                return count
            self._file = next(self._files, None)
            if not self._file:
                return 0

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


def _whole(protocol: Protocol, part: Json) -> mmap.mmap:
    """Unlike a bytearray, a map is not filled with zeros first, which takes as long as the reading."""
    content = mmap.mmap(-1, part["size"], flags=mmap.MAP_PRIVATE)
    rest = memoryview(content)
    with _Part(protocol, part) as file:
        while rest and (count := file.readinto(rest)):
            rest = rest[count:]
    return content
