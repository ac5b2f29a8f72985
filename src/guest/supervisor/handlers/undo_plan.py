"""What it takes to go back to a checkpoint, and doing it."""

from __future__ import annotations

from ...shared import codec
from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core import hashing
from ..files.entry import FILE, Entry
from ..history import changes, watcher
from ..history.changes import Changes
from ..history.journal import Move
from ..history.restore import Restorer
from ..history.transcript import UNDO
from ..packages import moves
from ..record.calls import with_ref
from ..services import Services

# SQLite's, DuckDB's and LMDB's. Closing the database plays such a file into it.
_COMPANIONS = ("-wal", "-shm", "-journal", ".wal", "-lock")


class UndoPlan:
    def __init__(self, services: Services, checkpoint: int, label: str = "") -> None:
        """The way back to before a call."""
        self._services, self._checkpoint = services, checkpoint
        journal = self._services.recorder.journal
        self.label = with_ref(f"{UNDO}{checkpoint}{label}")
        reached = journal.database.read(
            "SELECT reached FROM calls WHERE since >= ? AND reached NOT NULL ORDER BY since", checkpoint
        )
        self._reached = list(dict.fromkeys(name for (names,) in reached for name in codec.decode(names.encode())))
        self._moves: list[Move] = []
        self._trash_bytes = 0
        wanted: dict[str, Entry | None] = {}
        versions: dict[str, list[str | None]] = {}
        for point in reversed(journal.steps("since >= ?", checkpoint)):
            wanted.update({path: before for path, (before, _) in point.changes.items()})
            self._moves += [(moved_to, source) for source, moved_to in reversed(point.moves)]
            self._trash_bytes += point.fields.get("installed_bytes", 0)
            for name, before, after in point.fields.get("packages", ()):
                versions.setdefault(name, [after, None])[1] = before
        self.packages = [[name, *sides] for name, sides in sorted(versions.items()) if sides[0] != sides[1]]
        differing = {path: entry for path, entry in wanted.items() if not changes.same(journal.state.get(path), entry)}
        every: Changes = {path: (journal.state.get(path), entry) for path, entry in differing.items()}
        self._renames = _renames(every)
        self._lost = [path for path in changes.unkept(every, 1) if path not in self._renames]
        self.changes = {path: sides for path, sides in every.items() if path not in self._lost}
        # Their content is gone, but not their mode.
        self._modes = {
            path: then for path, (now, then) in every.items() if path in self._lost and now and now.kind == FILE
        }
        self._touched = wanted.keys() - self._lost
        # One rename or removal of a file cannot be cut in half.
        kinds = [entry.kind for sides in every.values() for entry in sides if entry]
        self.is_one_step = len(every) == 1 and set(kinds) == {FILE} and not self._moves

    def digest(self) -> str:
        """Of what a preview shows. Background work that only writes to the same files again does not change it."""
        last = self._services.recorder.journal.last_call()
        steps = sorted((path, not now, not then) for path, (now, then) in self.changes.items())
        return hashing.digest(ascii((self._checkpoint, last, steps, self.packages)).encode())

    def held_files(self) -> list[str]:
        """Open files that the undone calls changed, or that belong with one: a database and its log share a stem."""
        held = watcher.open_files() | watcher.mapped_files()
        stems = {_stem(path) for path in self._touched}
        state = self._services.recorder.journal.state
        return sorted(path for path in held if _stem(path) in stems and path in state and state[path].kind == FILE)

    def warnings(self) -> list[str]:
        notices = []
        if self._lost:
            notices.append(f"These were too large to keep, so they are not restored: {changes.names(self._lost)}.")
        if destroyed := [path for path in changes.unkept(self.changes, 0) if path not in self._renames.values()]:
            notices.append(f"Too large to keep, so this undo destroys for good: {changes.names(destroyed)}.")
        if self._reached:
            notices.append(f"Undo cannot take back what was sent to: {changes.names(self._reached)}.")
        return notices

    async def carry_out(self, notices: list[str], held: list[str]) -> Changes:
        journal = self._services.recorder.journal
        wanted = {path: entry for path, (_, entry) in self.changes.items()}
        for path in wanted:
            self._services.tool_writes.note(f"{WORKSPACE}/{path}")
        root, moved = (
            self._services.recorder.scanner.root,
            {path: now for path, now in self._renames.items() if path != now},
        )
        restorer = Restorer(self._services.loop, self._services.guard, root, journal.store)
        if failed := await restorer.restore({**self._modes, **wanted}, moved):
            notices.append(f"Could not be restored: {changes.names(failed)}.")
        # What was written again has no handle. What stayed, or was only moved, still has.
        sources = {now: path for path, now in self._renames.items()}
        if exposed := await restorer.detach([sources.get(p, p) for p in held if p in sources or p not in wanted]):
            notices.append(
                f"These could not be copied, so closing them may still change them: {changes.names(exposed)}."
            )
        done = moves.carry_out(self._moves, journal, strict=False)
        if len(done) < len(self._moves):
            notices.append("Code had changed the packages' folder itself, so they are only partly restored.")
        if done:
            notices += await self._services.workers.packages_changed(moves.top_level_names(done))
        journal.calls.row(self.label)
        self._services.recorder.baselines.go_back(self._checkpoint)
        fields: Json = {"moves": done, "packages": self.packages, "attic_bytes": self._trash_bytes}
        return await self._services.recorder.settle(self.label, **fields)


def _version(entry: Entry | None) -> tuple[int, int] | None:
    """All that tells one content of a file that is too large to keep from another."""
    return (entry.size, entry.modified_ns) if entry else None


def _renames(planned: Changes) -> dict[str, str]:
    """For each wanted file that was too large to keep, the path that has it now, if it is unchanged."""
    going = {_version(planned[path][0]): path for path in changes.unkept(planned, 0)}
    wanted = {path: _version(planned[path][1]) for path in changes.unkept(planned, 1)}
    stayed = {path: path for path, version in wanted.items() if _version(planned[path][0]) == version}
    moved = {version: path for version, path in going.items() if path not in stayed}
    return {
        **{path: moved.pop(version) for path, version in wanted.items() if version in moved and path not in stayed},
        **stayed,
    }


def _stem(path: str) -> str:
    return next((path[: -len(end)] for end in _COMPANIONS if path.endswith(end)), path)
