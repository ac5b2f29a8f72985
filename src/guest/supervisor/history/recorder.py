"""The one door through which changes become checkpoints."""

from __future__ import annotations

import os

from ...shared.layout import MB, VOLUME, WORKSPACE
from ...shared.typing_lite import Any, Awaitable, Callable
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Lock, Loop
from ..files.disk import Disk
from . import changes as changed
from . import trash
from .backlog import FEW_FILES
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
# For an answer to leave, before storing takes the cores.
_ANSWER_SECS = 0.004
BACKGROUND = "background work between calls"


class Work:
    """What goes on while other calls do. `changes` gathers all that changed meanwhile but for their work."""

    def __init__(self, label: str) -> None:
        self.label = label
        # A dry run is no step for a plain undo to go back to.
        self.call: int | None = None
        self.changes: Changes = {}
        # What it has put there itself, and so is no other's change.
        self.written: set[str] = set()


class Recorder:
    # These exist once `loaded` is done, unless it failed.
    baselines: Baselines
    journal: Journal
    scanner: Scanner

    def __init__(self, loop: Loop, config: Config, disk: Disk) -> None:
        self.loop, self._config, self._disk = loop, config, disk
        self.lock = Lock(loop)
        self.loaded: Future[None] = loop.future()
        self.activities: list[Work] = []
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
        self,
        label: str,
        call: int | None,
        *,
        everything: bool = False,
        closely: bool = False,
        trim: bool = True,
        on_listed: Callable[[Changes], None] | None = None,
        **packages: Any,
    ) -> Changes:
        """Records whatever has changed. The caller holds the lock.

        With `on_listed`, much content is stored only after that has been given the list of changes.
        """
        code_ran = bool(self.activities)
        if not (everything or closely or packages) and self.scanner.watcher.is_quiet(code_ran):
            return {}
        listed: Changes = {}
        try:
            scanner, defer = self.scanner, on_listed is not None
            changes = await scanner.scan(everything=everything, code_ran=code_ran, closely=closely, defer=defer)
            if on_listed and (scanner.backlog.paths or len(changes) > FEW_FILES):
                self._tell_of_unkept(listed := changes)
                on_listed(listed)
                await self.loop.sleep(_ANSWER_SECS)
                changes = await scanner.read_backlog()
            if not changes and not packages:
                return changes
            # Even a query changes SQLite's shared index, and that must not become what a plain undo goes back to.
            only_read = not packages and all(path.endswith("-shm") and all(sides) for path, sides in changes.items())
            # Nor must named pipes that a new sandbox sees for the first time, or has lost: gVisor keeps them in memory.
            # Nor a file that has only now been kept.
            only_seen = not self.loaded.done and all(
                changed.is_newly_kept(*sides) or all(entry.kind == PIPE for entry in sides if entry)
                for sides in changes.values()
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
        self._tell_of_unkept({path: sides for path, sides in changes.items() if listed.get(path) != sides})
        if trim:
            await self._trim()
        return changes

    def _tell_of_unkept(self, changes: Changes) -> None:
        if unkept := changed.unkept(changes, 1):
            limit = f"the limit is {self._config.history_file_mb} MB a file, while the host has room"
            self.notify(f"Too large for undo to keep ({limit}): {changed.names(unkept)}.")

    async def _trim(self) -> None:
        if dropped := self.journal.trim(self._config.history_mb * MB):
            budget = f"{self._config.history_mb} MB budget"
            self.notify(f"The history is over its {budget}: dropped the {dropped} oldest checkpoint(s).")
            await trash.empty(self.loop, self.journal.checkpoints)

    async def catch_up(self, *, everything: bool = False, closely: bool = False) -> None:
        """Records what running code has changed so far, so that it is not put down to the next call. Needs the lock."""
        await self.loaded
        latest = self.activities[-1] if self.activities else None
        label, call = (latest.label, latest.call) if latest else (BACKGROUND, None)
        self.credit(await self.settle(label, call, everything=everything, closely=closely))

    def credit(self, changes: Changes) -> None:
        for activity in self.activities:
            theirs = [other.written for other in self.activities if other is not activity]
            own = {path: sides for path, sides in changes.items() if not any(path in written for written in theirs)}
            changed.merge(activity.changes, own)

    async def stored(self) -> None:
        """Returns when the calls that have answered have their checkpoints."""
        async with self.lock:
            pass

    def is_settled(self) -> bool:
        return not self.lock.held and self.scanner.watcher.is_quiet(bool(self.activities))

    def require_idle(self, what: str) -> None:
        if self.activities:
            label = self.activities[0].label.partition("\0")[0]
            raise Refusal("session_busy", f"{what} is refused while other work runs in the session ({label}).")
