"""Decides when the variables are saved, and tries again without one that hangs or crashes."""

from __future__ import annotations

from ...shared import saved
from ...shared.layout import MB
from ...shared.typing_lite import Json
from ..core.config import Config
from ..core.loop import Loop
from ..execution.interpreter import LIVE
from ..execution.run import Runs
from ..files.disk import Disk
from ..history.recorder import Recorder
from . import manifests, memory, wording
from .save import Failed, Save
from .snapshots import Snapshots
from .states import States

_ATTEMPTS = 20
_LEAST_MEMORY = 16 * MB
_ANSWER_SECS = 30


class Saver:
    def __init__(
        self,
        loop: Loop,
        config: Config,
        disk: Disk,
        recorder: Recorder,
        runs: Runs,
        snapshots: Snapshots,
        states: States,
    ) -> None:
        self._loop, self._config, self._disk, self._recorder, self._runs = loop, config, disk, recorder, runs
        self._snapshots, self._states = snapshots, states
        self._save: Save | None = None
        # By name: the id of a value that ended a fork, why, the memory that was spare then, and the last step.
        self._harmful: dict[str, tuple[int, str, int, int]] = {}
        self._too_large: set[str] = set()
        self._warnings: list[str] = []
        self._short = False

    def abort(self) -> None:
        if self._save:
            self._save.abort()

    def forget_interpreter(self) -> None:
        self._harmful.clear()

    async def save(self, *, alone: bool = False) -> None:
        """The caller holds the lock of Persistence, and not the worker.

        Pickling many small objects writes to their pages, which the fork then needs a copy of. With `alone`, the
        interpreter ends as soon as it has forked, so that it needs none.
        """
        latest = self._snapshots.chunks(self._states.latest["snapshot"])
        known = {name: size for name, size in latest.items() if name not in self._snapshots.store.damaged}
        try:
            if not alone and await self._save_plain(known):
                return
            for _ in range(_ATTEMPTS):
                spare = memory.spare(self._config.memory_mb)
                if not await self._attempt(known, alone=alone):
                    return
                await memory.freed(self._loop, self._config.memory_mb, spare)
        finally:
            self.trim()

    def lacked_memory(self) -> bool:
        lost = (self._snapshots.to_build_on() or {}).get("lost", ())
        return any(entry["why"] == saved.NO_MEMORY for entry in lost)

    def trim(self) -> None:
        """Earlier states get what the files leave of the history's budget."""
        budget = self._config.history_mb * MB
        self._snapshots.trim(budget - self._recorder.journal.bytes_within(budget - self._snapshots.earlier_bytes()))

    async def _save_plain(self, known: dict[str, int]) -> bool:
        """Without a fork, if the calls since the last save can have changed only plain variables. Says if so."""
        interpreter, states, snapshots = self._runs.workers.interpreter, self._states, self._snapshots
        before = snapshots.to_build_on() if states.latest["snapshot"] else manifests.EMPTY
        if not before or before["is_patched"] or interpreter.in_cell or interpreter.has_background_work:
            return False
        async with interpreter.busy:
            if interpreter.state != LIVE:
                return False
            beside, after = self._beside(), states.last_change
            request = {"do": "plain_changes", "since": self._cells_saved(before), **manifests.basis(before)}
            changes = await interpreter.worker.ask(request, _ANSWER_SECS)
        try:
            manifest = manifests.with_changes(before, changes, known, snapshots.store.put)
        except (ValueError, TypeError, KeyError, AttributeError):
            return False
        if sum(manifest["chunks"].values()) > self._config.variables_mb * MB:
            return False
        self._add(manifest | beside, after, before)
        return True

    def _cells_saved(self, manifest: Json) -> int:
        return self._states.cells or int(manifest["setting"]["cells"])

    def _beside(self) -> Json:
        """What the supervisor itself knows of this moment."""
        workers = self._runs.workers
        return {"aliases": workers.interpreter.aliases, "background": workers.has_background_work()}

    def _add(self, manifest: Json, after: int, before: Json | None) -> None:
        cells = manifest["setting"]["cells"]
        is_same = before and manifest == {**before, "setting": {**before["setting"], "cells": cells}}
        snapshot = self._states.latest["snapshot"] if is_same else self._snapshots.add(manifest)
        origin = wording.origin(self._recorder.calls, after)
        self._states.add(after, snapshot, origin and {**origin, "cells": cells})

    async def _attempt(self, known: dict[str, int], *, alone: bool) -> bool:
        """Says whether to try again."""
        workers, states = self._runs.workers, self._states
        spare = memory.spare(self._config.memory_mb)
        if workers.interpreter.in_cell:
            return False
        was_short, self._short = self._short, spare < _LEAST_MEMORY
        if self._short:
            if not was_short:
                self._recorder.notify(
                    "Memory is too full to save the variables. Until some is freed, a crash loses the newer ones."
                )
            return False
        before = self._snapshots.to_build_on()
        request: Json = {
            "since": self._cells_saved(before) if before else 0,
            "sealed": [entry for entry in before["kept"] if "group" in entry] if before else [],
            "memory": spare,
            "room": self._room(known),
            "known": list(known),
            "left_out": self._left_out(float("inf") if alone else spare),
        }
        save = self._save = Save(self._loop, self._config, self._runs, self._snapshots.store, known)
        try:
            async with workers.interpreter.busy, workers.forking:
                if workers.interpreter.state != LIVE:
                    return False
                beside, after = self._beside(), states.last_change
                await save.fork(request)
                if alone:
                    workers.interpreter.end()
            manifest = await save.result()
        except Failed as failure:
            if not failure.why or not save.current:
                return False
            self._harmful[save.current[0]] = save.current[1], failure.why, spare, after
            return True
        finally:
            await save.close()
        if sum(manifest["chunks"].values()) <= request["room"] + 16 * MB:
            self._add(manifest | beside, after, before)
            self._report_large_ones(manifest["lost"])
        return False

    def _room(self, known: dict[str, int]) -> int:
        self._disk.look()
        on_disk = max(0, self._disk.host_free - self._config.host_floor_mb * MB) // 2 + sum(known.values())
        return min(self._config.variables_mb * MB, on_disk)

    def _left_out(self, spare: float) -> Json:
        """One is tried again when later code has named it, or it lacked memory and there is a good deal more."""
        find = self._recorder.calls.find
        return {
            name: [identity, why]
            for name, (identity, why, then, after) in self._harmful.items()
            if (why != saved.NO_MEMORY or spare < then * 1.5)
            and not any(
                name in wording.words(step["code"]) for step in find("since > ? ORDER BY since DESC LIMIT 200", after)
            )
        }

    def _report_large_ones(self, lost: list[Json]) -> None:
        """Ahead of any loss, while they can still be written to a file."""
        large = [entry for entry in lost if entry["why"].startswith(saved.NO_ROOM)]
        if not large:
            self._recorder.withdraw(self._warnings)
        new = [entry for entry in large if entry["name"] not in self._too_large]
        self._warnings = wording.losses("These would not outlast a restart", new) or self._warnings
        for notice in self._warnings if new else ():
            self._recorder.notify(notice)
        self._too_large = {entry["name"] for entry in large}
