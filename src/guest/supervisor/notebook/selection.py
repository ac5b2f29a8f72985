"""Which calls a new interpreter has to repeat, to give the session's own results."""

from __future__ import annotations

import re

from ...shared import codec
from ...shared.typing_lite import Json
from ..core.loop import Loop
from ..history.transcript import Transcript
from .effects import ANYTHING, Effects, Names

_FRAME = re.compile(r'^[ |]*File "(<cell \d+>|/workspace/[^"]*)", line (\d+)', re.MULTILINE)


class Item:
    """A call without its output, which is read again when it is written."""

    def __init__(self, row: Json, names: Names) -> None:
        self.number: int = row["number"]
        self.kind: str | None = row["kind"]
        self.status: str = row["status"]
        self.code: str = row["code"]
        self.label: str = row["label"]
        self.files: Json | None = row["files"]
        self.changed_files = bool(row["changes"])
        self.is_undone = bool(row["undone"])
        self.hosts: list[str] = row["story"].get("reached", {}).get("hosts", [])
        # The arguments beside its code. They are None if they were too large to keep.
        given = row["output"].get("inputs", "{}")
        self.inputs: Json | None = codec.decode(given.encode()) if given else None
        self.effects = self._effects(row["output"].get("problem", ""), names)

    @property
    def was_stopped(self) -> bool:
        return self.status not in ("ok", "raised")

    def _effects(self, traceback: str, names: Names) -> Effects:
        if self.kind == "subprocess":
            effects = Effects()
            effects.imports = Names().add(self.code).imports
            return effects
        if self.kind != "inline":
            return Effects()
        # Of chained exceptions, the last has ended the cell.
        frames = _FRAME.findall(traceback.rpartition("Traceback (most recent call last):")[2])
        failed_at = int(frames[0][1]) if frames and self.status == "raised" else None
        effects = names.add(self.code, failed_at, in_own_function=len(frames) > 1)
        given = set((self.inputs or {}).get("globals", ()))
        effects.reads -= given
        effects.changes |= given
        return effects


class Selection:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript, self._names = transcript, Names()
        self.items: list[Item] = []
        # How many calls the record has dropped.
        self.missing = 0
        # Calls that were stopped midway, and so cannot be repeated, though later ones may depend on them.
        self.unrepeatable: list[Item] = []

    async def make(self, loop: Loop) -> None:
        items, last = [], self._transcript.first_call - 1
        for page in self._transcript.pages():
            for row in page:
                self.missing, last = self.missing + row["number"] - last - 1, row["number"]
                is_live = not self._transcript.is_rewound(last) and last not in self._transcript.rewinds
                if is_live and (row["kind"] or row["files"]):
                    items.append(Item(row, self._names))
                await loop.yield_if_due()
        self._choose(items)

    def _choose(self, items: list[Item]) -> None:
        """From the last call to the first, since what a call is needed for lies after it."""
        needed: set[str] = set()
        while items:
            item = items.pop()
            start = self._start_of_undone(item, items)
            if start is not None and not any(self._is_needed(each, needed) for each in items[start:]):
                del items[start:]
                continue
            has_effect = item.changed_files or self._is_needed(item, needed)
            if item.was_stopped and item.kind:
                self.unrepeatable += [item] if has_effect else []
            elif item.status == "ok" or has_effect:
                self.items.append(item)
                # A cell that reads no variable can still depend on a library's state.
                reads = self._names.groups_of(item.effects.reads) | ({""} if item.kind == "inline" else set())
                needed = set() if item.kind == "reset" else needed | reads
        self.items.reverse()

    def _start_of_undone(self, undo: Item, earlier: list[Item]) -> int | None:
        """Where the calls begin that can be left out together with an undo. Those before the first change stay."""
        first = self._transcript.undos.get(undo.number)
        rewinds = self._transcript.rewinds.items()
        if first is None or any(target < first <= number < undo.number for number, target in rewinds):
            return None
        changing = (at for at, item in enumerate(earlier) if item.number >= first and item.changed_files)
        return next(changing, len(earlier))

    def _is_needed(self, item: Item, needed: set[str]) -> bool:
        changes = item.effects.changes
        if item.kind == "reset" or ANYTHING in changes or (changes and ANYTHING in needed):
            return bool(needed)
        return not needed.isdisjoint(self._names.groups_of(changes))
