"""The one door through which changes become checkpoints."""

from __future__ import annotations

import os

from ...shared.layout import MB, VOLUME, WORKSPACE
from ...shared.typing_lite import Any, Awaitable, Callable
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Lock, Loop
from ..files.disk import Disk
from ..files.guard import is_within
from . import changes as changed
from . import trash
from .baselines import Baselines
from .changes import PIPE, Changes
from .journal import Journal
from .packs import Packs
from .scanner import Scanner
from .store import Store

_JOURNAL = f"{VOLUME}/history/journal"
_CHUNKS = f"{VOLUME}/history/chunks"
_PACKS = f"{VOLUME}/history/packs"
_BASELINES = f"{VOLUME}/history/baselines"
_DAMAGE = (ValueError, KeyError, TypeError, IndexError, AttributeError)
BACKGROUND = "background work between calls"


class Recorder:
    # These exist once `loaded` is done, unless it failed.
    baselines: Baselines
    journal: Journal
    scanner: Scanner

    def __init__(self, loop: Loop, config: Config, disk: Disk) -> None:
        self.loop, self._config, self._disk = loop, config, disk
        self.lock = Lock(loop)
        self.loaded: Future[None] = loop.future()
        self.activities: list[Activity] = []
        # Counts the changes to files and packages, so that a worker can tell when its import caches are stale.
        self.generation = 0
        self._notices: list[str] = []
        self._last_call = 0

    async def load(self, recover: Callable[[], Awaitable[None]]) -> None:
        """`recover` deals with the steps that a crash left open."""
        async with self.lock:
            try:
                self.baselines = self._open_baselines()
                self.journal = self._open_journal()
                self.scanner = Scanner(self.loop, self._config, self._disk, self.journal, WORKSPACE)
                self._last_call = max((point.call or 0 for point in self.journal.checkpoints), default=0)
                if self.journal.intents:
                    await recover()
                await self.settle("an interrupted call", self.new_call(), everything=True)
            except Exception as error:
                self.loaded.fail(error)
            self.loaded.set(None)

    def _open_baselines(self) -> Baselines:
        try:
            return Baselines(_BASELINES, self._disk.limit)
        except _DAMAGE:
            os.rename(_BASELINES, f"{_BASELINES}.damaged")
            self.notify("The record of imports was damaged. Import again before you apply changes.")
            return Baselines(_BASELINES, self._disk.limit)

    def _open_journal(self) -> Journal:
        store = Store(self.loop, _CHUNKS, self._disk.account_for, Packs(_PACKS))
        try:
            return Journal(_JOURNAL, store, self.baselines.pinned)
        except _DAMAGE:
            os.rename(_JOURNAL, f"{_JOURNAL}.damaged")
            self.notify("The history was damaged and starts anew. The files are as they were.")
            return Journal(_JOURNAL, store, self.baselines.pinned)

    def new_call(self) -> int:
        self._last_call += 1
        return self._last_call

    def notify(self, notice: str) -> None:
        if notice not in self._notices and len(self._notices) < 20:
            self._notices.append(notice)

    def take_notices(self) -> list[str]:
        taken = self._notices[:]
        self._notices.clear()
        return taken

    async def settle(
        self, label: str, call: int | None, *, everything: bool = False, trim: bool = True, **packages: Any
    ) -> Changes:
        """Records whatever has changed. The caller holds the lock."""
        if not (everything or packages) and self.scanner.watcher.is_quiet(bool(self.activities)):
            return {}
        try:
            changes = await self.scanner.scan(everything=everything, code_ran=bool(self.activities))
            if not changes and not packages:
                return changes
            # Even a query changes SQLite's shared index, and that must not become what a plain undo goes back to.
            only_read = not packages and all(path.endswith("-shm") and all(sides) for path, sides in changes.items())
            # Nor must named pipes that a new sandbox sees for the first time, or has lost: gVisor keeps them in memory.
            only_seen = not self.loaded.done and all(
                entry.kind == PIPE for sides in changes.values() for entry in sides if entry
            )
            self.journal.record(label, None if only_read or (only_seen and not packages) else call, changes, **packages)
        except OSError as error:
            self.scanner.doubt()
            if packages:
                raise
            # A full host must not stop the very calls that would free space.
            self.notify(
                f"No checkpoint could be kept ({error.strerror}), so these changes are not listed and cannot be undone."
            )
            return {}
        self.scanner.accept(changes)
        self.generation += 1
        if unkept := changed.unkept(changes, 1):
            limit = f"the limit is {self._config.history_file_mb} MB a file, while the host has room"
            self.notify(f"Too large for undo to keep ({limit}): {changed.names(unkept)}.")
        if trim:
            await self._trim()
        return changes

    async def _trim(self) -> None:
        if dropped := self.journal.trim(self._config.history_mb * MB):
            budget = f"{self._config.history_mb} MB budget"
            self.notify(f"The history is over its {budget}: dropped the {dropped} oldest checkpoint(s).")
            await trash.empty(self.loop, self.journal.checkpoints)

    async def catch_up(self, *, everything: bool = False) -> None:
        """Records what running code has changed so far, so that it is not put down to the next call. Needs the lock."""
        await self.loaded
        latest = self.activities[-1] if self.activities else None
        label, call = (latest.label, latest.call) if latest else (BACKGROUND, None)
        self.credit(await self.settle(label, call, everything=everything))

    def credit(self, changes: Changes) -> None:
        for activity in self.activities:
            theirs = [other.written for other in self.activities if other is not activity]
            own = {path: sides for path, sides in changes.items() if not any(path in written for written in theirs)}
            changed.merge(activity.changes, own)

    def is_settled(self) -> bool:
        return not self.lock.held and self.scanner.watcher.is_quiet(bool(self.activities))

    def require_idle(self, what: str) -> None:
        if self.activities:
            label = self.activities[0].label.partition("\0")[0]
            raise Refusal("session_busy", f"{what} is refused while other work runs in the session ({label}).")


class Activity:
    """Long work, during which other calls go on. `changes` gathers all that changed meanwhile but for their work."""

    def __init__(self, recorder: Recorder, label: str, *, dry: bool = False) -> None:
        self._recorder = recorder
        self.label = label
        # A dry run is no step for a plain undo to go back to.
        self.call: int | None = None
        self._dry = dry
        self.changes: Changes = {}
        # What it has put there itself, and so is no other's change.
        self.written: set[str] = set()
        # Lets the call answer first. The next one waits for the checkpoint, and a crash before it loses nothing.
        self.record_in_background = False
        # Called, with the lock held, once its checkpoint is made.
        self.after: Callable[[], None] | None = None

    def mark_written(self, path: str) -> None:
        """The folders on the way count too."""
        while path and path not in self.written:
            self.written.add(path)
            path = path.rpartition("/")[0]

    async def __aenter__(self) -> Activity:
        await self._recorder.loaded
        if not self._recorder.is_settled():
            async with self._recorder.lock:
                await self._recorder.catch_up()
        self.call = None if self._dry else self._recorder.new_call()
        self._recorder.activities.append(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._recorder.is_settled() and not self.after:
            self._recorder.activities.remove(self)
            return
        await self._recorder.lock.acquire()
        recording = self._recorder.loop.spawn(self._record())
        if not self.record_in_background:
            await recording

    async def _record(self) -> None:
        try:
            if self.record_in_background:
                await self._recorder.loop.sleep(0)
            self._recorder.credit(await self._recorder.settle(self.label, self.call))
            if self.after:
                self.after()
        finally:
            self._recorder.activities.remove(self)
            self._recorder.lock.release()


class Change:
    """A short step by the supervisor itself, which nothing else of ours interleaves with.

    Unless `record` is awaited, the checkpoint is made right after the reply, before any other call's work.
    """

    def __init__(self, recorder: Recorder, label: str, call: int | None = None) -> None:
        self._recorder, self._label, self._call = recorder, label, call
        self._recorded = False
        self.target = WORKSPACE

    async def __aenter__(self) -> Change:
        await self._recorder.loaded
        await self._recorder.lock.acquire()
        try:
            await self._recorder.catch_up()
        except Exception:
            self._recorder.lock.release()
            raise
        return self

    async def record(self, **packages: Any) -> Changes:
        self._recorded = True
        changes = await self._recorder.settle(self._label, self._call or self._recorder.new_call(), **packages)
        own = {path for path in changes if _related(f"{WORKSPACE}/{path}", self.target)}
        self._recorder.credit({path: sides for path, sides in changes.items() if path not in own})
        return {path: changes[path] for path in own}

    async def __aexit__(self, *_: object) -> None:
        recorder = self._recorder
        if self._recorded:
            recorder.lock.release()
        else:
            recorder.loop.later(0, lambda: recorder.loop.spawn(self.record()).then(recorder.lock.release))


def _related(path: str, target: str) -> bool:
    return is_within(path, target) or is_within(target, path)
