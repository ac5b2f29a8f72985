"""Going back to a checkpoint."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Json
from ..core.channel import Call
from ..core.errors import Refusal
from ..execution import workers as interpreters
from ..files.disk import disk
from ..files.tool_writes import tool_writes
from ..history import changes, watcher
from ..history import recorder as workspace
from ..history.changes import FILE, Changes, Entry
from ..history.journal import Checkpoint, Move
from ..history.restore import detach, restore
from ..packages import moves

# SQLite's, DuckDB's and LMDB's. Closing the database plays such a file into it.
_COMPANIONS = ("-wal", "-shm", "-journal", ".wal", "-lock")


async def checkpoints(call: Call) -> Json:
    await workspace.loaded
    async with workspace.lock:
        await workspace.catch_up()
    kept = workspace.journal.checkpoints
    listed = [
        {
            "id": point.id,
            "time": point.fields["time"],
            "label": point.fields["label"],
            "counts": changes.summary(point.changes)["counts"],
        }
        for point in reversed(kept[-call.args["limit"] :])
    ]
    return {"checkpoints": listed, "total": len(kept)}


async def undo(call: Call) -> Json:
    await workspace.loaded
    async with workspace.lock:
        workspace.require_idle("Undo")
        # The full scan also finds what left no event, so that the undo can itself be undone.
        await workspace.catch_up(everything=True)
        target = _target(call.args.get("checkpoint"))
        plan = _Plan(target)
        held = plan.held_files()
        if held and not call.args["preview"]:
            await interpreters.close_databases([f"{WORKSPACE}/{path}" for path in held])
            # No checkpoint is dropped for this, as the target's might be.
            await workspace.settle("databases closed for an undo", None, trim=False)
            plan = _Plan(target)
        notices = plan.warnings()
        if call.args["preview"]:
            made = plan.changes
        else:
            workspace.journal.intend({"undo": target.id})
            made = await plan.carry_out(notices, plan.held_files())
        if held:
            state = "Would be left" if call.args["preview"] else "Still"
            notices.append(
                f"{state} open on the old content, so writes are lost until you reopen: {changes.names(held)}."
            )
    if not call.args["preview"]:
        await disk.measure_if_tight()
    return {
        "checkpoint": target.id,
        "label": target.fields["label"],
        "changes": changes.summary(made),
        "packages": plan.packages,
        "notices": notices + workspace.take_notices(),
    }


async def recover() -> None:
    """After a crash: package moves that had begun are taken back, and an undo that had begun is done again."""
    journal = workspace.journal
    intents = journal.intents
    for intent in reversed(intents):
        moves.take_back(intent.get("moves", []))
    begun = next((intent["undo"] for intent in intents if "undo" in intent), None)
    if begun is None:
        journal.intend(None)
    else:
        notices = ["An undo was interrupted, and has now been completed."]
        await _Plan(_target(begun)).carry_out(notices, [])
        for notice in notices:
            workspace.notify(notice)
    await moves.empty_attic(journal.checkpoints)


def _target(wanted: int | None) -> Checkpoint:
    journal = workspace.journal
    found = journal.last_call() if wanted is None else next((p for p in journal.checkpoints if p.id == wanted), None)
    if found:
        return found
    if not journal.checkpoints:
        raise Refusal("nothing_to_undo", "No call has changed this session's files or packages.")
    kept = f"{journal.checkpoints[0].id} to {journal.checkpoints[-1].id}"
    raise Refusal("unknown_checkpoint", f"There is no checkpoint {wanted}. Those kept are {kept}.")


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


class _Plan:
    def __init__(self, target: Checkpoint) -> None:
        journal = workspace.journal
        self._label = f"undo to checkpoint {target.id}"
        self._moves: list[Move] = []
        self._attic_bytes = 0
        wanted: dict[str, Entry | None] = {}
        versions: dict[str, list[str | None]] = {}
        for point in reversed(journal.checkpoints[journal.checkpoints.index(target) :]):
            wanted.update({path: before for path, (before, _) in point.changes.items()})
            self._moves += [(moved_to, source) for source, moved_to in reversed(point.moves)]
            self._attic_bytes += point.fields.get("installed_bytes", 0)
            for name, before, after in point.fields["packages"]:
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

    def held_files(self) -> list[str]:
        """Open files that the undone calls changed, or that belong with one: a database and its log share a stem."""
        held = watcher.open_files() | watcher.mapped_files()
        stems = {_stem(path) for path in self._touched}
        state = workspace.journal.state
        return sorted(path for path in held if _stem(path) in stems and path in state and state[path].kind == FILE)

    def warnings(self) -> list[str]:
        notices = []
        if self._lost:
            notices.append(f"Too large to have been kept, so not restored: {changes.names(self._lost)}.")
        if destroyed := [path for path in changes.unkept(self.changes, 0) if path not in self._renames.values()]:
            notices.append(f"Too large to keep, so this undo destroys for good: {changes.names(destroyed)}.")
        return notices

    async def carry_out(self, notices: list[str], held: list[str]) -> Changes:
        journal = workspace.journal
        wanted = {path: entry for path, (_, entry) in self.changes.items()}
        for path in wanted:
            tool_writes.note(f"{WORKSPACE}/{path}")
        root, moved = workspace.scanner.root, {path: now for path, now in self._renames.items() if path != now}
        if failed := await restore(root, journal.store, {**self._modes, **wanted}, moved):
            notices.append(f"Could not be restored: {changes.names(failed)}.")
        # What was written anew has no handle. What stayed, or was only moved, still has.
        sources = {now: path for path, now in self._renames.items()}
        if exposed := await detach(root, [sources.get(p, p) for p in held if p in sources or p not in wanted]):
            notices.append(f"Could not be copied, so closing them may still change them: {changes.names(exposed)}.")
        done = moves.carry_out(self._moves, journal, strict=False)
        if len(done) < len(self._moves):
            notices.append("Code had changed the packages' folder itself, so they are only partly restored.")
        if done:
            notices += await interpreters.packages_changed(moves.top_level_names(done))
        fields: Json = {"moves": done, "packages": self.packages, "attic_bytes": self._attic_bytes}
        return await workspace.settle(self._label, workspace.new_call(), everything=True, **fields)
