"""What files held when they came in from the host, so that the session's changes can be distinguished from the host's.

Each layer belongs to a call, so undo takes a baseline back together with its files.
"""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..files.entry import Entry, chunks, entry_of
from ..files.guard import is_within
from ..record.database import SOON
from .journal import Journal

_KEYS = ("entries", "origins")


class Baselines:
    def __init__(self, journal: Journal, budget: int) -> None:
        """`budget` bounds the bytes of content that are kept for diffs."""
        self._journal, self._budget = journal, budget
        self.entries: dict[str, Entry] = {}
        # By the path of an import or upload. The host gives an import's its meaning.
        self.origins: dict[str, Json] = {}
        self._derive()

    @property
    def _layers(self) -> list[Json]:
        return list(self._journal.database.facts.get("baselines", ()))

    def root_of(self, path: str) -> str | None:
        """The innermost import or upload that has the path. The workspace itself is the empty one."""
        return max((root for root in self.origins if not root or is_within(path, root)), key=len, default=None)

    def update(self, entries: Json, origins: Json) -> None:
        """None takes one away. Going back to the latest numbered call takes this back."""
        if not entries and not origins:
            return
        journal, pinned = self._journal, set(self._journal.pinned)
        layers = [*self._compacted(), {"since": journal.calls.last_number, "entries": entries, "origins": origins}]
        journal.database.note("baselines", layers, SOON)
        self._derive()
        journal.release(pinned - journal.pinned)

    def go_back(self, checkpoint: int) -> None:
        """Call once the undo has its own number."""
        then = _joined([layer for layer in self._layers if layer["since"] < checkpoint])
        later = [layer for layer in self._layers if layer["since"] >= checkpoint]
        self.update(*({name: then[key].get(name) for layer in later for name in layer[key]} for key in _KEYS))

    def _compacted(self) -> list[Json]:
        """Joins the layers that no undo can part, and forgets the imports of which no undo can bring back a thing."""
        journal = self._journal
        old = _joined([layer for layer in self._layers if layer["since"] < journal.floor])
        gone = [root for root in old["origins"] if root and root not in journal.state]
        changed = {path for step in journal.steps("1") for path in step.changes} if gone else set()
        for root in set(gone) - changed:
            old = {key: {path: each for path, each in old[key].items() if not is_within(path, root)} for key in _KEYS}
        return [{"since": 0, **old}, *(layer for layer in self._layers if layer["since"] >= journal.floor)]

    def _derive(self) -> None:
        now, pinned = _joined(self._layers), self._journal.pinned
        self.entries = {path: entry for path, fields in now["entries"].items() if (entry := entry_of(fields))}
        self.origins = now["origins"]
        pinned.clear()
        room = self._budget
        for layer in reversed(self._layers):
            for name, size in (chunk for fields in layer["entries"].values() for chunk in chunks(entry_of(fields))):
                if name not in pinned and (room := room - size) >= 0:
                    pinned.add(name)


def _joined(layers: list[Json]) -> Json:
    merged = {key: {name: value for layer in layers for name, value in layer[key].items()} for key in _KEYS}
    return {key: {name: value for name, value in merged[key].items() if value is not None} for key in _KEYS}
