"""The saved namespaces. Each is a manifest, itself a chunk, that names its variables and their chunks."""

from __future__ import annotations

from ...shared import codec
from ...shared.typing_lite import Json
from ..core.errors import Refusal
from ..core.hashing import digest
from ..record.store import Store
from .manifests import FORMAT
from .states import States

_STATES = 100


class Snapshots:
    def __init__(self, store: Store, states: States) -> None:
        self.store, self._states = store, states
        # The sizes of each snapshot's chunks, its manifest among them.
        self._chunks: dict[str, dict[str, int]] = {}
        self._last_added: tuple[str, Json] = "", {}

    def manifest(self, snapshot: str | None) -> Json | None:
        """None for an empty namespace, and for one whose manifest is damaged."""
        try:
            found = dict(codec.decode(self.store.read(snapshot))) if snapshot else None
        except (Refusal, OSError, ValueError):
            return None
        if found and found.get("format", 1) > FORMAT:
            raise Refusal(
                "unknown_format", f"The variables have format {found['format']}; this release reads {FORMAT}."
            )
        return found

    def to_build_on(self) -> Json | None:
        """The latest manifest, if it is of this format and no chunk is known to be damaged."""
        if not (snapshot := self._states.latest["snapshot"]):
            return None
        if self._last_added[0] != snapshot:
            self._last_added = snapshot, self.manifest(snapshot) or {}
        found = self._last_added[1]
        return found if found.get("format") == FORMAT and self.store.damaged.isdisjoint(self.chunks(snapshot)) else None

    def chunks(self, snapshot: str | None) -> dict[str, int]:
        """Empty also if its manifest cannot be read now."""
        if snapshot and snapshot not in self._chunks and (manifest := self.manifest(snapshot)):
            self._chunks[snapshot] = {**manifest["chunks"], snapshot: len(codec.encode(manifest))}
        return self._chunks.get(snapshot or "", {})

    def add(self, manifest: Json) -> str:
        """Its chunks are in the store."""
        data = codec.encode(manifest)
        self.store.put(name := digest(data), data)
        self.store.flush()
        self._last_added, self._chunks[name] = (name, manifest), {**manifest["chunks"], name: len(data)}
        return name

    def earlier_bytes(self) -> int:
        *earlier, latest = (self.chunks(state["snapshot"]) for state in self._states.all)
        return sum({name: size for chunks in earlier for name, size in chunks.items() if name not in latest}.values())

    def trim(self, budget: int) -> None:
        """Drops the oldest states until what only earlier ones need fits. No save may be going on.

        The state that a rewind of the last execution needs always stays, as the last checkpoint of files does.
        """
        states = self._states.all
        needed, size, kept = dict(self.chunks(states[-1]["snapshot"])), 0, 1
        for state in reversed(states[-_STATES:-1]):
            own = {name: each for name, each in self.chunks(state["snapshot"]).items() if name not in needed}
            if kept > 1 and size + sum(own.values()) > budget:
                break
            needed, size, kept = needed | own, size + sum(own.values()), kept + 1
        if kept < len(states):
            self._states.drop_oldest(len(states) - kept)
        self._chunks = {name: chunks for name, chunks in self._chunks.items() if name in needed}
        # Any chunk may belong to a manifest that could not be read.
        if all(state["snapshot"] in self._chunks for state in states if state["snapshot"]):
            self.store.remove(self.store.names() - needed.keys())
