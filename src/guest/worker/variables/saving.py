"""What the fork does: shuts itself in, and pickles the namespace."""

from __future__ import annotations

import linecache
import os
import sys
from importlib.machinery import FileFinder

from ...shared import codec, cpython, saved
from ...shared.layout import ABI, MB, USERS_FOLDERS
from ...shared.typing_lite import Any, Json
from .. import sandboxing
from ..cell import Cells
from ..hooks import ForkHooks
from ..inheritance import Inheritance
from ..summaries import describe, type_name
from . import module_objects, references, setting
from .parts import Part, TooLarge, Uplink
from .pickling import Export, Pickler

_MAX_VARIABLES = 5000
_OF_THE_MODULE = {
    f"__{name}__" for name in ("builtins", "name", "doc", "package", "loader", "spec", "annotate", "warningregistry")
}


def save(request: Json, fd: int, cells: Cells, hooks: ForkHooks) -> None:
    os.setsid()
    os.nice(19)
    Inheritance({fd}, 0).make_read_only()
    sandboxing.bound_memory(request["memory"])
    sandboxing.allow_only_reading()
    result = {"abi": ABI, "setting": setting.describe(cells)}
    _hide_users_modules()
    hooks.run_for_libraries()
    uplink, left_out = Uplink(fd, request["known"]), request["left_out"]
    while True:
        snapshot = _Snapshot(cells, uplink, request["room"], left_out)
        if not (largest := snapshot.largest_that_do_not_fit()):
            break
        left_out |= {name: [id(cells.namespace[name]), snapshot.no_room] for name in largest}
    uplink.tell(saved.RESULT, {**result, **snapshot.describe()})


def _hide_users_modules() -> None:
    """What a tool has written since the last run is not to be imported, as nobody has approved it."""

    def is_users(folder: str) -> bool:
        return os.path.realpath(folder).startswith(USERS_FOLDERS)

    def finder_for(folder: str) -> Any:
        if not is_users(folder):
            raise ImportError
        return FileFinder(folder)

    sys.path_hooks.insert(0, finder_for)
    for folder in filter(is_users, list(sys.path_importer_cache)):
        del sys.path_importer_cache[folder]


class _Snapshot:
    def __init__(self, cells: Cells, uplink: Uplink, room: int, left_out: Json) -> None:
        """`left_out` has, by name, the id of a value that is not to be tried, and why."""
        namespace = self._namespace = cells.namespace
        self._imported, self._uplink, self._room = cells.imported, uplink, room
        self.no_room = f"{saved.NO_ROOM}, with room for {room // MB} MB in all"
        self._own = {id(value): name for name, value in references.by_name(namespace).items()}
        self._exports: dict[int, Export | str] = dict(self._own)
        # So that no id is used twice.
        self._held: list[object] = []
        self._aliases: dict[int, str] = {}
        self._code_files: set[str] = set()
        self._kept: list[Json] = []
        self._lost: list[Json] = []
        variables = [item for item in namespace.items() if isinstance(item[0], str) and item[0] not in _OF_THE_MODULE]
        for name, value in variables:
            identity, why = left_out.get(name, (None, None))
            if len(self._kept) >= _MAX_VARIABLES:
                why = f"is past the {_MAX_VARIABLES} variables that are saved"
            elif identity != id(value):
                uplink.tell(saved.BEGIN, [name, id(value)])
                why = self._add(name, value)
            if why:
                self._lost.append({"name": name, "type": type_name(value), "why": why})

    def largest_that_do_not_fit(self) -> list[str]:
        sizes = sorted((sum(part["size"] for part in _parts_of(each)), each["name"]) for each in self._kept)
        excess, largest = sum(size for size, _ in sizes) - self._room, []
        while excess > 0:
            size, name = sizes.pop()
            excess -= size
            largest.append(name)
        return largest

    def describe(self) -> Json:
        sources = Part(self._uplink, sys.maxsize)
        cells = {name: cpython.remembered_source(linecache, name) for name in sorted(self._code_files)}
        sources.write(codec.encode({name: text for name, text in cells.items() if text and name.startswith("<cell ")}))
        parts = [sources.close(), *(part for each in self._kept for part in _parts_of(each))]
        chunks = list(dict.fromkeys(chunk for part in parts for chunk in part["chunks"]))
        return {"kept": self._kept, "lost": self._lost, "sources": parts[0], "chunks": chunks}

    def _add(self, name: str, value: object) -> str | None:
        """Returns why it could not be."""
        try:
            entry = {**describe(name, value), "name": name, "full_type": type_name(value)}
            if origin := module_objects.origin_of(name, value, self._imported):
                entry["origin"] = origin
            if id(value) in self._aliases:
                entry["same_as"] = self._aliases[id(value)]
            elif origin and not module_objects.holds_users_data(value, origin[0]):
                entry["needs"], self._aliases[id(value)] = [], name
                self._exports.setdefault(id(value), (name, 0))
            else:
                entry |= self._pickled(name, value)
                self._aliases[id(value)] = name
        except TooLarge:
            return self.no_room
        except MemoryError:
            return saved.NO_MEMORY
        except BaseException as error:
            return f"could not be saved: {str(error)[:150] or type(error).__name__}"
        self._kept.append(entry)
        return None

    def _pickled(self, name: str, value: object) -> Json:
        part = Part(self._uplink, self._room)
        pickler = Pickler(part, self._namespace, self._exports.get)
        pickler.dump(value)
        exports = [value, *(each for each in pickler.shared() if each is not value)]
        entry: Json = {"parts": self._finish(pickler, part, exports), "code": bool(pickler.code_files)}
        entry["needs"] = sorted({other for other, _ in pickler.imports})
        if any(index for _, index in pickler.imports):
            # It holds something from inside another variable, which may fail to load for reasons of its own.
            part = Part(self._uplink, self._room)
            alone = Pickler(part, self._namespace, self._own.get)
            alone.dump(value)
            entry["alone"] = self._finish(alone, part, exports)
        self._code_files |= pickler.code_files
        self._held += exports
        for index, each in enumerate(exports):
            self._exports.setdefault(id(each), (name, index))
        return entry

    def _finish(self, pickler: Pickler, part: Part, exports: list[object]) -> list[Json]:
        """The pickle, and then its buffers. The exports follow the value in it, as references to what that holds."""
        pickler.dump(exports[1:])
        if sum(buffer.raw().nbytes for buffer in pickler.buffers) > self._room:
            raise TooLarge
        parts = [part.close()]
        for buffer in pickler.buffers:
            part = Part(self._uplink, self._room)
            part.write(buffer.raw())
            parts.append(part.close())
        return parts


def _parts_of(entry: Json) -> list[Json]:
    """A buffer that both of its pickles have counts once."""
    parts: list[Json] = entry.get("parts", [])
    return parts + [part for part in entry.get("alone", []) if part not in parts]
