"""The one door through which changes enter the record."""

from __future__ import annotations

from ...shared.layout import MB, VOLUME, WORKSPACE
from ...shared.typing_lite import Any, Awaitable, Callable
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Lock, Loop
from ..files.disk import Disk
from ..files.entry import PIPE
from ..record.calls import Calls, with_ref
from ..record.database import Database
from ..record.inbox import Inbox
from ..record.store import Store
from . import changes as changed
from . import trash
from .backlog import FEW_FILES
from .baselines import Baselines
from .changes import Changes
from .journal import Journal
from .opening import NO_WAY_BACK, Opening, spoilt
from .scanner import Scanner
from .watcher import LOOK, READ

# For an answer to leave, before storing takes the cores.
_ANSWER_SECS = 0.004
# What a crash has left over is removed once the session has been open this long.
_TIDY_SECS = 20
BACKGROUND = "background work between calls"


class BaseActivity:
    """What continues while other calls do. `changes` gathers all that changed meanwhile except for their work."""

    def __init__(self, label: str, *, passive: bool) -> None:
        # A plain undo passes over what passive work, such as a dry run, has changed.
        self.label, self.passive = with_ref(label), passive
        self.changes: Changes = {}
        # What it has put there itself, and so is no other's change.
        self.written: set[str] = set()


class Recorder:
    """Making it opens the record. `load` then compares that with the workspace."""

    def __init__(
        self, loop: Loop, config: Config, disk: Disk, volume: str = VOLUME, workspace: str = WORKSPACE
    ) -> None:
        self.loop, self._config = loop, config
        self.lock = Lock(loop)
        self.loaded: Future[None] = loop.future()
        self.activities: list[BaseActivity] = []
        # Counts the changes to files and packages, so that a worker can tell when its import caches are stale.
        self.generation = 0
        # The call that a rewind of the last execution goes back to, which the budget never drops.
        self.rewinds_to = 0
        # What the next look finds is where the history starts, and no step that undo can take back.
        self._is_baseless = False
        self._notices: list[str] = []
        self.database = database = Database(loop, f"{volume}/history", self.notify)
        self.calls = Calls(database, config.masks, keeps_code=config.keep_variables)
        store = Store(loop, database, f"{database.folder}/chunks", disk.account_for, f"{database.folder}/packs")
        database.before_commit = store.flush
        self.journal = Journal(database, self.calls, store)
        self._opening = Opening(self.journal, self.notify)
        self.inbox = Inbox(database)
        self.baselines = Baselines(self.journal, disk.limit)
        self.scanner = Scanner(loop, config, disk, self.journal, workspace)

    async def load(self, recover: Callable[[], Awaitable[None]]) -> None:
        """`recover` deals with the work that a crash left open."""
        async with self.lock:
            try:
                if self.journal.intents:
                    await recover()
                await self._take_stock()
            except Exception as error:
                self.loaded.fail(error)
            self.inbox.change({"notes": self._notices}, {})
            self.loaded.set(None)
        if not self._opening.is_suspect and not self._opening.is_blank:
            self.loop.later(_TIDY_SECS, lambda: self.behind(self._tidy()))

    async def _take_stock(self) -> None:
        opening, journal = self._opening, self.journal
        self.scanner.watcher.suspects.update(dict.fromkeys(opening.suspect_paths(), LOOK | READ))
        try:
            changes = await self.scanner.scan(everything=True, code_ran=False)
        except OSError as error:
            if opening.is_blank or opening.is_rebuilt:
                # Any later look would take the files for a call's work.
                self._is_baseless = True
            self._report_failure(error)
            return
        damaged = spoilt(changes)
        if opening.is_rebuilt or (opening.is_blank and changes):
            self._is_baseless = True
            self._record("", changes, passive=True)
            if damaged:
                self.notify(f"These may be damaged too: {changed.names(sorted(damaged))}.")
        elif rest := {path: sides for path, sides in changes.items() if path not in damaged}:
            # gVisor keeps named pipes in memory, so a new sandbox has lost them.
            only_seen = all(
                changed.is_newly_kept(*sides) or all(entry.kind == PIPE for entry in sides if entry)
                for sides in rest.values()
            )
            self._record("an interrupted call", rest, passive=only_seen)
        if damaged and damaged.keys() <= journal.state.keys() and not (opening.is_rebuilt or opening.is_blank):
            self._record("damage found at the start", damaged, passive=False)
            self.notify(
                "These were emptied or spoilt when the session last ended, as by a power cut: "
                f"{changed.names(sorted(damaged))}. The history has a whole copy of each: "
                f"undo with `checkpoint: {self.calls.last_number}` brings them back."
            )

    def notify(self, notice: str) -> None:
        if notice not in self._notices and len(self._notices) < 20:
            self._notices.append(notice)

    def withdraw(self, notices: list[str]) -> None:
        self._notices[:] = [notice for notice in self._notices if notice not in notices]

    def take_notices(self) -> list[str]:
        taken = self._notices[:]
        self._notices.clear()
        return taken

    def behind(self, work: Any) -> Future[None]:
        """Runs a coroutine that no call waits for. Its failure goes into the next result."""

        async def watched() -> None:
            try:
                await work
            except Exception as error:
                self.notify(
                    f"Storing the history failed after a call had answered, so undo may lack that call: {error}"
                )

        return self.loop.spawn(watched())

    async def settle(
        self,
        label: str,
        *,
        passive: bool = False,
        everything: bool = False,
        thorough: bool = False,
        trim: bool = True,
        on_listed: Callable[[Changes], None] | None = None,
        **packages: Any,
    ) -> Changes:
        """Records whatever has changed. The caller holds the lock.

        With `on_listed`, much content is stored only after that has been given the list of changes.
        """
        code_ran = bool(self.activities)
        if not (everything or thorough or packages) and self.scanner.watcher.is_quiet(code_ran):
            return {}
        listed: Changes = {}
        try:
            scanner, defer = self.scanner, on_listed is not None
            changes = await scanner.scan(everything=everything, code_ran=code_ran, thorough=thorough, defer=defer)
            if on_listed and (scanner.backlog.paths or len(changes) > FEW_FILES):
                self._report_unkept(listed := changes)
                on_listed(listed)
                await self.loop.sleep(_ANSWER_SECS)
                changes = await scanner.read_backlog()
        except OSError as error:
            # A full host must not stop the very calls that would free space.
            self._report_failure(error)
            changes = {}
        if changes or packages:
            # Even a query changes SQLite's shared index, and that must not become what a plain undo goes back to.
            only_read = not packages and all(path.endswith("-shm") and all(sides) for path, sides in changes.items())
            self._record(label, changes, passive=passive or only_read, reported=listed, **packages)
            if trim:
                await self._trim()
        return changes

    def _record(
        self, label: str, changes: Changes, *, passive: bool, reported: Changes | None = None, **packages: Any
    ) -> None:
        self.journal.record(
            "the files as they were found" if self._is_baseless else label, changes, passive=passive, **packages
        )
        if self._is_baseless:
            self._is_baseless = False
            self.journal.forget_steps(self.calls.last_number + 1)
            self.notify(NO_WAY_BACK)
        self.scanner.accept(changes)
        self.generation += 1
        self._report_unkept({path: sides for path, sides in changes.items() if (reported or {}).get(path) != sides})

    def _report_failure(self, error: OSError) -> None:
        self.notify(
            f"No checkpoint could be kept ({error.strerror}), so these changes are not listed and cannot be undone."
        )

    def _report_unkept(self, changes: Changes) -> None:
        if unkept := changed.unkept(changes, 1):
            limit = f"the limit is {self._config.history_file_mb} MB a file, while the host has room"
            self.notify(f"Too large for undo to keep ({limit}): {changed.names(unkept)}.")

    async def _trim(self) -> None:
        try:
            if dropped := self.journal.trim(self._config.history_mb * MB, self.rewinds_to):
                budget = f"{self._config.history_mb} MB budget"
                self.notify(f"The history is over its {budget}: dropped the {dropped} oldest checkpoint(s).")
                await self.database.committed()
                await trash.empty(self.loop, self.journal)
        except OSError:
            # The next step tries again, and a disk that continues failing is named by the commit.
            return

    async def keep_to_budget(self) -> None:
        """After calls that changed no file. Running work does it at its end, and may need the trash till then."""
        if not self.lock.held and not self.activities:
            async with self.lock:
                await self._trim()

    async def _tidy(self) -> None:
        async with self.lock:
            self.journal.remove_unneeded()

    async def catch_up(self, *, everything: bool = False, thorough: bool = False) -> None:
        """Records what running code has changed so far, so that it is not put down to the next call. Needs the lock."""
        await self.loaded
        label, passive = (
            (self.activities[-1].label, self.activities[-1].passive) if self.activities else (BACKGROUND, True)
        )
        self.credit(await self.settle(label, passive=passive, everything=everything, thorough=thorough))

    def credit(self, changes: Changes) -> None:
        for activity in self.activities:
            theirs = [other.written for other in self.activities if other is not activity]
            own = {path: sides for path, sides in changes.items() if not any(path in written for written in theirs)}
            changed.merge(activity.changes, own)

    async def stored(self) -> None:
        """Returns when the calls that have answered have their steps."""
        async with self.lock:
            await self.loaded

    def is_settled(self) -> bool:
        return not self.lock.held and self.scanner.watcher.is_quiet(bool(self.activities))

    def require_idle(self, what: str) -> None:
        if self.activities:
            label = self.activities[0].label.partition("\0")[0]
            raise Refusal("session_busy", f"{what} is refused while other work runs in the session ({label}).")
