"""Pickles one variable at a time, so that each can fail alone, and keeps what they share.

An object that is held from several places is exported by the first variable that has it. Later ones refer to that.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ...shared import cpython
from ..usage import ANY
from . import definitions, standard
from .parts import OWN_PART_BYTES, Content
from .plain import ATOMS, LONG_TEXT
from .reducing import REDUCERS, Call, Notes, Reduction, attributes_of, hasher_of, is_users, rebuilder
from .references import Constants

# The name of a variable, and a place among its exports. The first is the variable's own value.
Export = tuple[str, int]
Reducer = Callable[[Any, Notes], Reduction]


class Pickler(pickle.Pickler):
    def __init__(
        self, sink: Any, notes: Notes, constants: Constants, known: Callable[[int], Export | str | None]
    ) -> None:
        """`known` gives, by its id, what stands for an object that is not to be copied."""
        self.buffers = buffers = list[pickle.PickleBuffer]()
        self.imports: set[Export] = set()
        self.notes, self._constants, self._known = notes, constants, known
        self._met: list[object] = []
        self._sets: dict[int, Any] = {}
        self._classes: dict[type, tuple[Reducer | None, Callable[[str], bool] | None]] = {}
        # Each is an object, and the name and value of an attribute that its own pickle may leave out.
        self._attributes: list[tuple[object, str, object]] = []

        # No method, which would make a cycle, and so keep all that this has seen.
        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            notes.memory.copied(cpython.address_of(raw), raw.nbytes, raw, writable=False)
            buffers.extend([buffer] if raw.nbytes >= OWN_PART_BYTES else [])
            return raw.nbytes < OWN_PART_BYTES

        super().__init__(sink, protocol=5, buffer_callback=is_in_band)

    def dump_whole(self, value: object) -> int:
        """Returns how many pickles follow the value's own, which complete it."""
        self.dump(value)
        count, arranged = 0, 0
        while True:
            for members in list(self._sets.values())[arranged:]:
                standard.keep_order(members, self.notes)
            arranged = len(self._sets)
            self._keep_attributes()
            calls, self.notes.afterwards = self.notes.afterwards, []
            if not calls:
                self._sets.clear()
                return count
            self.dump(calls)
            count += 1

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

    def persistent_id(self, value: Any) -> object:
        kind = type(value)
        if kind in ATOMS:
            if kind is float:
                return self._known(id(value)) if value != value else None
            if kind is not str and kind is not bytes:
                return None
            if len(value) < LONG_TEXT:
                # A library may compare its own by identity.
                return known if type(known := self._known(id(value))) is str else None
        known = self._known(id(value))
        if known is None:
            if kind is Content:
                return value.part
            if kind is set or kind is frozenset:
                self._sets[id(value)] = value
            self._met.append(value)
        elif not isinstance(known, str):
            self.imports.add(known)
        return known

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind not in self._classes:
            self._classes[kind] = _reducer_for(kind), self._dropped_by(kind)
        reducer, may_drop = self._classes[kind]
        # Its holders are the object and this call.
        if kind.__dictoffset__ and sys.getrefcount(attributes_of(value)) > 2:
            self._share_attributes(value)
        if reduced := (reducer and reducer(value, self.notes)) or self._constants.reduce(value):
            return reduced
        if may_drop:
            self._attributes += [(value, *item) for item in attributes_of(value).items() if may_drop(item[0])]
        return NotImplemented

    def _share_attributes(self, value: object) -> None:
        """As after `options = vars(arguments)`. Loading gives an object a copy of its `__dict__`."""
        kind = type(value)
        if issubclass(kind, (type, ModuleType, FunctionType, Call)) or self._constants.reduce(value):
            return
        if any(each.__module__ not in ("builtins", "collections") for each in definitions.pickle_hooks(kind)):
            self.notes.differs(f"has a {kind.__name__} whose `__dict__` is no longer shared")
        else:
            self.notes.afterwards.append(Call(object.__setattr__, value, "__dict__", attributes_of(value)))

    def _dropped_by(self, kind: type) -> Callable[[str], bool] | None:
        """Which attributes code has set, of an object with a pickle of its own. A library's own are left to that."""
        hooks, usage = definitions.pickle_hooks(kind), self.notes.usage
        if not hooks or issubclass(kind, (type, Call)):
            return None
        if all(is_users(each.__module__) for each in hooks):
            return bool
        names = usage.attributes | (usage.own_attributes if is_users(kind.__module__) else set())
        return lambda name: name in names or (ANY in names and not name.startswith("_"))

    def _keep_attributes(self) -> None:
        attributes, self._attributes = self._attributes, []
        met = set(map(id, self._met)) if attributes else set()
        for owner, name, value in attributes:
            if type(value) in ATOMS or id(value) in met or self._can_pickle(value, met):
                self.notes.afterwards.append(Call(keep_attribute, owner, type(owner), name, value))
            else:
                self.notes.differs(f"has lost the attribute `{name}` of its {type(owner).__name__}")

    def _can_pickle(self, value: object, met: set[int]) -> bool:
        real, memory = self.notes, self.notes.memory
        notes = Notes(real.namespace, real.usage, memory, real.patched)
        owner, memory.owner = memory.owner, None
        try:
            Pickler(_Nowhere(), notes, self._constants, lambda key: "met" if key in met else self._known(key)).dump(
                value
            )
        except Exception:
            return False
        finally:
            memory.owner = owner
        return True


@rebuilder
def keep_attribute(owner: object, kind: type, name: str, value: object) -> None:
    if type(owner) is kind:
        attributes_of(owner)[name] = value


class _Nowhere:
    def write(self, _: object) -> None:
        pass


def _reducer_for(kind: type) -> Reducer | None:
    names = (f"{each.__module__}.{each.__qualname__}" for each in kind.__mro__)
    return next(filter(None, map(REDUCERS.get, names)), None) or definitions.reducer_for_instances(kind)


def _reference_counts(objects: list[object]) -> Any:
    return map(sys.getrefcount, objects)


def _has_identity(value: Any) -> bool:
    """Whether a copy could be distinguished from it. What is pickled by name comes back as itself anyway."""
    kind = type(value)
    if kind in (tuple, frozenset):
        return any(map(_has_identity, value))
    if issubclass(kind, (type, FunctionType)):
        return not definitions.is_importable(value)
    if kind in ATOMS:
        return kind in (str, bytes) and len(value) >= LONG_TEXT
    if issubclass(kind, (ModuleType, BuiltinFunctionType, Call)):
        return False
    return bool(kind.__dictoffset__) or hasattr(kind, "__slots__") or hasher_of(kind) in (None, object.__hash__)
