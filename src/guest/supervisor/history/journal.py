"""The workspace as it was last seen, and the steps that led there. A step is what changed between two looks."""

from __future__ import annotations

import os

from ...shared import codec
from ...shared.typing_lite import Any, Iterable, Json
from ..files.entry import Entry, chunks, entry_of
from ..record.calls import Calls
from ..record.database import SOON, Database, text_of
from ..record.store import Store
from .changes import Changes

# Stands for the room that one changed path takes in the record.
_PATH_BYTES = 512
_BUDGETED = ("calls", "steps", "retired")
# So many calls stay, whatever the budget.
_FEWEST_CALLS = 200

Move = tuple[str, str]


class Step:
    """Its changes, and the renames by which it changed packages."""

    def __init__(self, call: int, data: str) -> None:
        self.call, self.fields = call, codec.decode(data.encode())
        self.changes: Changes = {
            path: (entry_of(old), entry_of(new)) for path, (old, new) in self.fields["changes"].items()
        }
        self.moves: list[Move] = [(source, target) for source, target in self.fields.get("moves", ())]


class Journal:
    def __init__(self, database: Database, calls: Calls, store: Store) -> None:
        self.database, self.calls, self.store = database, calls, store
        self.state: dict[str, Entry] = {}
        # The chunks that another needs.
        self.pinned: set[str] = set()
        self._in_state: dict[str, int] = {}
        # As last measured, less what the calls had written by then, and with all that has come since.
        self._bytes: int | None = None if os.path.exists(database.path) else 0

    @property
    def floor(self) -> int:
        """The lowest number that undo can go back to."""
        return int(self.database.facts.get("floor", 1))

    @property
    def intents(self) -> list[Json]:
        """Work that began and has no step yet. After a crash they say what to finish or take back."""
        return list(self.database.facts.get("intents", ()))

    def load(self, entries: Iterable[tuple[str, Entry | None]] | None = None) -> None:
        if entries is None:
            rows = self.database.read("SELECT path, entry FROM files")
            entries = [(os.fsdecode(path), entry_of(codec.decode(entry.encode()))) for path, entry in rows]
        self.state.clear()
        self._in_state.clear()
        self.state.update((path, entry) for path, entry in entries if entry)
        for entry in self.state.values():
            self._count(entry, 1)

    def intend(self, intent: Json | None) -> None:
        """It is on the disk when this returns. None says that no work is open any more."""
        earlier = self.intents
        self.database.note("intents", [*earlier, intent] if intent else [])
        try:
            if intent:
                self.database.commit()
        except OSError:
            self.database.note("intents", earlier)
            raise

    def record(self, label: str, changes: Changes, *, passive: bool = False, **packages: Any) -> None:
        """A plain undo passes over a `passive` step."""
        database, call = self.database, self.calls.row(label)
        self.add_step(call.number, self.calls.last_number, {"changes": changes, **packages})
        if not passive:
            database.note("undo", [call.number, call.ref])
        if self.intents:
            database.note("intents", [])
        entered = [name for _, after in changes.values() for name, _ in self._count(after, 1)]
        left = [chunk for path in changes for chunk in self._count(self.state.pop(path, None), -1)]
        self.state.update((path, after) for path, (_, after) in changes.items() if after)
        self._grow(sum(size for _, size in left))
        self._write_files(changes)
        database.write("DELETE FROM retired WHERE digest = ?", [(name,) for name in entered])
        self._retire(left, self.calls.last_number)

    def add_step(self, call: int, since: int, data: Json) -> None:
        number = self.database.facts.get("step", 0) + 1
        size = data.get("attic_bytes", 0) + _PATH_BYTES * (1 + len(data["changes"]) + len(data.get("moves", ())))
        self._grow(size)
        self.database.note("step", number)
        row = number, since, size, call, text_of(data)
        self.database.write("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?)", [row], SOON)

    def steps(self, condition: str, *values: object) -> list[Step]:
        """Those that meet an SQL condition, oldest first."""
        return [
            Step(*row)
            for row in self.database.read(f"SELECT call, data FROM steps WHERE {condition} ORDER BY id", *values)
        ]

    def last_call(self) -> int | None:
        """What a plain undo goes back to: the last call that changed something, or else the last step's."""
        number = self.database.facts.get("undo", [0])[0]
        if number < self.floor:
            number = self.database.value("SELECT call FROM steps ORDER BY id DESC LIMIT 1") or 0
        return number if number >= self.floor else None

    def measure(self) -> int:
        """The bytes that only the history needs. The copy of the present state is not part of the budget."""
        total = self._bytes_where("1")
        self._bytes = total - self.calls.bytes_written
        return total

    def bytes_within(self, limit: int) -> int:
        """As `measure`, or more while that is surely below the limit."""
        most = None if self._bytes is None else self._bytes + self.calls.bytes_written
        return most if most is not None and most <= limit else self.measure()

    def trim(self, budget: int, *needed: int) -> int:
        """Drops the oldest calls until the rest fit, but none from a needed number on. Returns how many steps went."""
        over, floor = self.bytes_within(budget) - budget, self.floor
        if over <= 0:
            return 0
        highest = min([self.last_call() or self.calls.last_number, *filter(None, needed)])
        while over > 0 and floor < highest:
            over -= self._bytes_where(f"since = {floor}")
            floor += 1
        dropped = self.database.value("SELECT count(*) FROM steps WHERE since < ?", floor) if floor > self.floor else 0
        if floor > self.floor:
            going = [name for (name,) in self.database.read("SELECT digest FROM retired WHERE since < ?", floor)]
            self.forget_steps(floor)
            for table in ("calls", "retired"):
                self.database.write(f"DELETE FROM {table} WHERE since < ?", [(floor,)])
            self.store.remove(name for name in going if name not in self.pinned and name not in self._in_state)
        if over > 0:
            # They changed no file, and came after the call that a plain undo needs.
            newest = self.calls.last_number, _FEWEST_CALLS
            self.database.write(
                "DELETE FROM calls WHERE ifnull(number, 0) NOT IN (SELECT call FROM steps UNION SELECT ?1) "
                "AND rowid < (SELECT max(rowid) FROM calls) - ?2",
                [newest],
            )
        self._bytes = None
        return int(dropped)

    def forget_steps(self, floor: int) -> None:
        """Undo no longer goes back before that number. No chunk is removed."""
        first = (
            None
            if floor > self.calls.last_number
            else self.database.value("SELECT min(id) FROM steps WHERE since >= ?", floor)
        )
        self.database.note("dropped", first - 1 if first else self.database.facts.get("step", 0))
        self.database.note("floor", floor)
        self.database.write("DELETE FROM steps WHERE since < ?", [(floor,)])

    def release(self, names: set[str]) -> None:
        """They are no longer pinned. Those that a step needs stay."""
        unused = names - self._in_state.keys()
        self.store.remove(
            [name for name in unused if not self.database.read("SELECT 1 FROM retired WHERE digest = ?", name)]
        )

    def remove_unneeded(self) -> None:
        """Nothing may be on its way to a step."""
        retired = {name for (name,) in self.database.read("SELECT digest FROM retired")}
        self.store.remove(self.store.names() - retired - self._in_state.keys() - self.pinned)
        self.store.remove_unlisted_packs()

    def derive_tables(self) -> None:
        """From the state, the steps and the packs. A chunk that nothing names is kept as long as the oldest step."""
        self.store.list_packs_anew()
        for table in ("files", "retired"):
            self.database.write(f"DELETE FROM {table}")
        self._write_files(self.state)
        self._retire(((name, 0) for name in self.store.names() - self._in_state.keys()), self.floor)
        for since, data in self.database.read("SELECT since, data FROM steps ORDER BY id"):
            earlier = (chunk for before, _ in Step(0, data).changes.values() for chunk in chunks(before))
            self._retire((chunk for chunk in earlier if chunk[0] not in self._in_state), since)
        self._bytes = None

    def _write_files(self, paths: Iterable[str]) -> None:
        present = [(os.fsencode(path), text_of(self.state[path])) for path in paths if path in self.state]
        self.database.note("files", len(self.state))
        self.database.write("INSERT OR REPLACE INTO files VALUES (?, ?)", present)
        self.database.write(
            "DELETE FROM files WHERE path = ?", [(os.fsencode(path),) for path in paths if path not in self.state]
        )

    def _retire(self, left: Iterable[tuple[str, int]], since: int) -> None:
        self.database.write(
            "INSERT OR REPLACE INTO retired VALUES (?, ?, ?)", [(name, since, size) for name, size in left]
        )

    def _count(self, entry: Entry | None, step: int) -> list[tuple[str, int]]:
        """Returns the chunks that enter or leave the state by this."""
        crossing = []
        for name, size in chunks(entry):
            before = self._in_state.pop(name, 0)
            if before + step:
                self._in_state[name] = before + step
            if not before or not before + step:
                crossing.append((name, size))
        return crossing

    def _grow(self, size: int) -> None:
        self._bytes = None if self._bytes is None else self._bytes + size

    def _bytes_where(self, condition: str) -> int:
        sums = (f"(SELECT total(bytes) FROM {table} WHERE {condition})" for table in _BUDGETED)
        return int(self.database.value(f"SELECT {' + '.join(sums)}"))
