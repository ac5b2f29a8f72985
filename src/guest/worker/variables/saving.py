"""What the fork does: shuts itself in, and pickles the namespace."""

from __future__ import annotations

import binascii
import contextlib
import ctypes
import linecache
import os
import sys
import warnings
from importlib.machinery import FileFinder

from ...shared import codec, cpython, saved
from ...shared.layout import ABI, MB, USERS_FOLDERS
from ...shared.typing_lite import Any, Callable, Json
from .. import sandboxing
from ..cell import Cells
from ..hooks import Hooks
from ..inheritance import Inheritance
from ..summaries import type_name
from . import differences, module_objects, plain, references, reuse, setting, states, users_code
from .parts import Memory, Part, TooLarge, Uplink
from .pickling import Export, Pickler
from .reducing import Notes


def save(request: Json, fd: int, cells: Cells, hooks: Hooks, loaded: set[str]) -> None:
    """`loaded` has the modules from before this one was imported."""
    os.setsid()
    os.nice(19)
    sys.path[:] = [os.fspath(entry) for entry in sys.path if isinstance(entry, (str, os.PathLike))]
    result: Json = {"abi": ABI, "setting": setting.describe(cells), "usage": cells.usage.facts()}
    Inheritance({fd}, 0).make_read_only()
    sandboxing.bound_memory(request["memory"])
    sandboxing.allow_only_reading()
    _hide_users_modules()
    users_code.note_functions(cells)
    # Before libraries learn of the fork, at which some take a new seed.
    beside = _Beside(cells, hooks, loaded)
    warnings.simplefilter("ignore")
    hooks.at_fork.run_for_libraries()
    _do_without_openmp_threads()
    uplink, left_out = Uplink(fd, request["known"]), request["left_out"]
    namespace = cells.namespace
    ready = reuse.untouched(request["sealed"], request["since"], cells)
    ready |= {name: entry for name in plain.names_in(namespace) if (entry := plain.plain_entry(namespace, name))}
    while True:
        snapshot = _Snapshot(cells, uplink, request["room"], left_out, ready, beside)
        if not (largest := snapshot.largest_that_do_not_fit()):
            break
        left_out |= {name: [id(namespace.get(name)), snapshot.no_room] for name in largest}
        ready = {name: entry for name, entry in ready.items() if "group" not in entry}
    result |= snapshot.describe()
    parted = snapshot.memory.parted()
    result["differences"] += [
        f"`{one}` no longer shares memory {'within itself' if one == other else f'with `{other}`'}"
        for one, other in parted
    ]
    lent = snapshot.memory.lent()
    result["differences"] += [f"`{name}` no longer shares memory with polars" for name in lent]
    result["is_patched"] = beside.is_patched
    result["differences"] += differences.of_the_session(cells, loaded)
    del snapshot
    unsafe = {name for names in [*parted, lent] for name in names} | {
        n for each in result["states"] for n in each["needs"]
    }
    reuse.seal(result["kept"], namespace, unsafe)
    uplink.tell(saved.RESULT, result)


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


def _do_without_openmp_threads() -> None:
    """A fork lacks them, and a model that is written out in parallel would wait for ever."""
    with open("/proc/self/maps", "rb") as file:
        paths = {line.split(maxsplit=5)[-1].strip() for line in file if b"/libgomp" in line}
    for path in paths:
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD).omp_set_max_active_levels(0)


class _Beside:
    """The states to save beside the variables."""

    def __init__(self, cells: Cells, hooks: Hooks, loaded: set[str]) -> None:
        own = set(map(id, references.by_name(cells.namespace).values()))
        patches = states.patches(cells, hooks.quiet, lambda value: id(value) in own)
        values = [value for *_, found in patches for value in found]
        self.patched = set(map(id, values))
        # Then a simple cell may reach more than it names.
        self.is_patched = any(type(value) not in plain.ATOMS and id(value) not in own for value in values)
        self.all = [*states.of_users_modules(cells), *patches, *states.of_libraries(loaded)]


class _Snapshot:
    def __init__(self, cells: Cells, uplink: Uplink, room: int, left_out: Json, ready: Json, beside: _Beside) -> None:
        """`left_out` has, by name, the id of a value that is not to be tried, and why. `ready` has whole entries."""
        namespace = self._namespace = cells.namespace
        self._usage, self._uplink, self._room, self._patched = cells.usage, uplink, room, beside.patched
        self.no_room = f"{saved.NO_ROOM}, with room for {room // MB} MB in all"
        self.memory = Memory(uplink, room)
        self._constants = references.Constants(beside.patched)
        self._own = references.of_modules() | {id(each): name for name, each in references.by_name(namespace).items()}
        self._exports: dict[int, Export | str] = dict(self._own)
        # So that no id is used twice.
        self._held: list[object] = []
        self._aliases: dict[int, str] = {}
        self._code_files: set[str] = set()
        self._kept: list[Json] = []
        self._states: list[Json] = []
        self._lost: list[Json] = []
        self._differences: list[str] = []
        for name in plain.names_in(namespace):
            value = namespace[name]
            identity, why = left_out.get(name, (None, None))
            if len(self._kept) >= plain.MAX_VARIABLES:
                why = f"is past the {plain.MAX_VARIABLES} variables that are saved"
            elif identity != id(value):
                uplink.tell(saved.BEGIN, [name, id(value)])
                why = self._try(self._kept, self._variable, name, value, ready.get(name))
            if why:
                self._lost.append({"name": name, "type": type_name(value), "why": why})
        for name, key, value in beside.all:
            if not (why := left_out.get(name, (None, None))[1]):
                uplink.tell(saved.BEGIN, [name, 0])
                why = self._try(self._states, self._state, name, key, value)
            if why:
                self._differences.append(f"{name} {why}")

    def largest_that_do_not_fit(self) -> list[str]:
        sizes = sorted((each.get("bytes", 0), each["name"]) for each in [*self._kept, *self._states])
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
        named = [(f"`{each['name']}`", each) for each in self._kept] + [(each["name"], each) for each in self._states]
        reported = [f"{name} {how}" for name, entry in named for how in entry.get("differs", ())]
        entries = {"kept": self._kept, "states": self._states, "lost": self._lost}
        return {**entries, "sources": sources.close(), "differences": reported + self._differences}

    def _try(self, entries: list[Json], make: Callable[..., Json], *arguments: object) -> str | None:
        """Returns why it could not be saved."""
        try:
            entries.append(make(*arguments))
        except TooLarge:
            return self.no_room
        except MemoryError:
            return saved.NO_MEMORY
        except BaseException as error:
            return f"could not be saved: {str(error)[:150] or type(error).__name__}"
        return None

    def _variable(self, name: str, value: object, ready: Json | None) -> Json:
        if ready and "pickle" in ready:
            part = Part(self._uplink, self._room)
            part.write(pickle := binascii.a2b_base64(ready["pickle"]))
            return {
                **{key: ready[key] for key in ready if key != "pickle"},
                "parts": [part.close()],
                "bytes": len(pickle),
            }
        if ready:
            return ready
        entry = plain.entry_for(name, value)
        if origin := module_objects.origin_of(name, value, self._usage.imported):
            entry["origin"] = origin
        if id(value) in self._aliases:
            return {**entry, "same_as": self._aliases[id(value)]}
        if origin and not module_objects.holds_users_data(value, origin[0]) and id(value) not in self._patched:
            entry["needs"] = []
            self._exports.setdefault(id(value), (name, 0))
        else:
            entry |= self._pickled(name, value)
        self._aliases[id(value)] = name
        return entry

    def _state(self, name: str, key: list[str], value: object) -> Json:
        if key[0] == "library" and isinstance(value, Exception):
            raise value
        return {"name": name, "key": key, **self._pickled(name, value)}

    def _pickled(self, name: str, value: object) -> Json:
        self.memory.begin(name)
        pickler, part, follow = self._dump(value, self._exports.get)
        exports = [value, *(each for each in pickler.shared() if each is not value)]
        entry: Json = {"parts": self._finish(pickler, part, exports), "follow": follow}
        entry |= {"needs": sorted({other for other, _ in pickler.imports}), "code": bool(pickler.notes.code_files)}
        self.memory.owner = None
        if any(index for _, index in pickler.imports):
            # It holds something from inside another variable, which may fail to load for reasons of its own.
            alone, part, entry["follow_alone"] = self._dump(value, self._own.get)
            entry["alone"] = self._finish(alone, part, exports)
        if pickler.notes.differences:
            entry["differs"] = list(pickler.notes.differences)[:10]
        streams = sum(entry[key][0]["size"] for key in ("parts", "alone") if key in entry)
        self._code_files |= pickler.notes.code_files
        self._held += exports
        for index, each in enumerate(exports):
            self._exports.setdefault(id(each), (name, index))
        return {**entry, "contents": list(self.memory.chunks), "bytes": streams + self.memory.added}

    def _dump(self, value: object, known: Callable[[int], Export | str | None]) -> tuple[Pickler, Part, int]:
        part, notes = Part(self._uplink, self._room), Notes(self._namespace, self._usage, self.memory, self._patched)
        pickler = Pickler(part, notes, self._constants, known)
        return pickler, part, pickler.dump_whole(value)

    def _finish(self, pickler: Pickler, part: Part, exports: list[object]) -> list[Json]:
        """The pickle, and then its buffers. The exports come last in it, as references to what it holds."""
        pickler.dump(exports[1:])
        return [part.close(), *(self.memory.store(buffer.raw()) for buffer in pickler.buffers)]
