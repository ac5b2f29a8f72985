"""The list of checkpoints on the volume. docs/storage.md describes the format.

Each step is one appended line, so a crash leaves at worst a torn last line, which is dropped.
"""

from __future__ import annotations

import os
import time

from ...shared import codec
from ...shared.typing_lite import Any, Json
from ..core import pipes
from ..core.errors import Refusal
from .changes import PIPE, Changes, Entry, entry_of
from .store import Store, chunks

# Format 2 adds named pipes, and 3 packs. A journal has the lowest that it can, which earlier releases may read.
FORMATS = (1, 2, 3)
# Stands for the memory and the journal space that one changed path takes.
_PATH_BYTES = 512

Move = tuple[str, str]


class Checkpoint:
    """The way back to the state before a call: its changes, and the renames by which it changed packages."""

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        self.id: int = fields["id"]
        # One call can leave several checkpoints, when other calls come between. Work between calls has none.
        self.call: int | None = fields["call"]
        self.changes: Changes = {path: (entry_of(old), entry_of(new)) for path, (old, new) in fields["changes"].items()}
        self.moves: list[Move] = [(source, target) for source, target in fields["moves"]]
        fields["changes"] = self.changes

    @property
    def overhead(self) -> int:
        return int(self.fields["attic_bytes"]) + _PATH_BYTES * (1 + len(self.changes) + len(self.moves))


class Journal:
    def __init__(self, path: str, store: Store, pinned: set[str] | None = None) -> None:
        """`pinned` has the chunks that another needs, and may change."""
        self.store, self._pinned = store, set() if pinned is None else pinned
        self.state: dict[str, Entry] = {}
        self.checkpoints: list[Checkpoint] = []
        # Steps that began and have no checkpoint yet. After a crash they say what to finish or take back.
        self.intents: list[Json] = []
        self.next_id = 1
        self._format = 1
        # The bytes that only checkpoints need. The copy of the present state is not part of the budget.
        self.bytes = 0
        self._path = path
        self._in_state: dict[str, int] = {}
        self._in_checkpoints: dict[str, int] = {}
        self._dead_lines = 0
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._load()

    def _load(self) -> None:
        with open(self._fd, "rb", closefd=False) as file:
            text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        if len(whole) < len(text):
            os.ftruncate(self._fd, len(whole))
        if not whole:
            self._append(self._header())
        for line in whole.splitlines():
            self._apply(codec.decode(line))
        self.remove_unneeded()

    def remove_unneeded(self) -> None:
        self.store.keep_only(self._in_state.keys() | self._in_checkpoints.keys() | self._pinned)

    def _header(self) -> Json:
        return {"format": self._format, "next_id": self.next_id}

    def _apply(self, line: Json) -> list[Entry]:
        """Returns the entries that this let go of."""
        released: list[Entry] = []
        if "format" in line:
            if line["format"] not in FORMATS:
                newest = FORMATS[-1]
                raise Refusal(
                    "unknown_format", f"The history has format {line['format']}; this release reads {newest}."
                )
            self._format = line["format"]
            self.next_id = line["next_id"]
        elif "state" in line:
            for path, fields in line["state"].items():
                self._set(path, entry_of(fields))
        elif "intent" in line:
            self.intents = [*self.intents, line["intent"]] if line["intent"] else []
        elif "drop" in line:
            dropped = self.checkpoints.pop(0)
            self.bytes -= dropped.overhead
            self._dead_lines += 1 + len(dropped.changes)
            released = [before for before, _ in dropped.changes.values() if before]
            for entry in released:
                self._count(self._in_checkpoints, entry, -1)
        else:
            checkpoint = Checkpoint(line)
            self.checkpoints.append(checkpoint)
            self.intents = []
            self.next_id = max(self.next_id, checkpoint.id + 1)
            self.bytes += checkpoint.overhead
            for path, (before, after) in checkpoint.changes.items():
                self._count(self._in_checkpoints, before, 1)
                self._set(path, after)
        return released

    def _set(self, path: str, entry: Entry | None) -> None:
        self._count(self._in_state, entry, 1)
        self._count(self._in_state, self.state.pop(path, None), -1)
        if entry:
            self.state[path] = entry

    def _count(self, counter: dict[str, int], entry: Entry | None, step: int) -> None:
        for name, size in chunks(entry):
            self.bytes -= size * self._only_history(name)
            counter[name] = counter.get(name, 0) + step
            if not counter[name]:
                del counter[name]
            self.bytes += size * self._only_history(name)

    def _only_history(self, name: str) -> bool:
        return name in self._in_checkpoints and name not in self._in_state

    def _append(self, line: Json) -> None:
        end = os.lseek(self._fd, 0, os.SEEK_END)
        try:
            pipes.write_file(self._fd, _encoded(line))
        except OSError:
            os.ftruncate(self._fd, end)
            raise

    def _commit(self, line: Json) -> None:
        self._append(line)
        for entry in self._apply(line):
            for name, _ in chunks(entry):
                if name not in self._in_state and name not in self._in_checkpoints and name not in self._pinned:
                    self.store.remove(name)

    def intend(self, intent: Json | None) -> None:
        """None says that no step is open any more."""
        self._commit({"intent": intent})

    def record(self, label: str, call: int | None, changes: Changes, **packages: Any) -> None:
        self.store.flush()
        if self._format < 3 and self.store.packs and self.store.packs.places:
            self._commit({**self._header(), "format": 3})
        elif self._format == 1 and any(after and after.kind == PIPE for _, after in changes.values()):
            self._commit({**self._header(), "format": 2})
        # What follows a NUL is the host's name for the call.
        label, _, ref = label.rpartition("\0") if "\0" in label else (label, "", "")
        fields = {"id": self.next_id, "time": time.time(), "label": label, "ref": ref, "call": call, "changes": changes}
        self._commit({**fields, "moves": [], "attic_bytes": 0, "packages": [], **packages})

    def last_call(self) -> Checkpoint | None:
        """What a plain undo goes back to: the first checkpoint of the last call that changed something."""
        last = next((point for point in reversed(self.checkpoints) if point.call is not None), None)
        if not last:
            return self.checkpoints[-1] if self.checkpoints else None
        return next(point for point in self.checkpoints if point.call == last.call)

    def trim(self, budget: int) -> int:
        """Drops the oldest checkpoints until the rest fit, and returns how many went."""
        dropped = 0
        needed = self.last_call() if self.bytes > budget else None
        while self.bytes > budget and self.checkpoints and self.checkpoints[0] is not needed:
            self._commit({"drop": self.checkpoints[0].id})
            dropped += 1
        if dropped and self._dead_lines > 1000 + len(self.state) + len(self.checkpoints):
            self._rewrite()
        return dropped

    def forget_checkpoints(self) -> None:
        """Makes the present state the one that the history starts from."""
        while self.checkpoints:
            self._commit({"drop": self.checkpoints[0].id})

    def _rewrite(self) -> None:
        oldest: dict[str, Entry | None] = dict(self.state)
        for point in reversed(self.checkpoints):
            oldest.update({path: before for path, (before, _) in point.changes.items()})
        lines = [self._header(), {"state": oldest}, *(point.fields for point in self.checkpoints)]
        fd = os.open(f"{self._path}.new", os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        pipes.write_file(fd, b"".join(map(_encoded, lines)))
        os.fsync(fd)
        os.rename(f"{self._path}.new", self._path)
        os.close(self._fd)
        self._fd, self._dead_lines = fd, 0


def _encoded(line: Json) -> bytes:
    return codec.encode(line) + b"\n"
