"""The one door through which changes become checkpoints."""

from __future__ import annotations

import os

from ...shared.layout import MB, VOLUME, WORKSPACE
from ...shared.typing_lite import Any
from ..core import loop
from ..core.config import config
from ..core.errors import Refusal
from ..files.guard import is_within
from . import changes as changed
from .changes import PIPE, Changes
from .journal import Journal
from .scanner import Scanner
from .scanner import too_large as too_large

_FOLDER = f"{VOLUME}/history"
BACKGROUND = "background work between calls"

lock = loop.Lock()
loaded: loop.Future[None] = loop.Future()
journal: Journal
scanner: Scanner
activities: list[Activity] = []
# Counts the changes to files and packages, so that an interpreter can tell when its import caches are stale.
generation = 0
_notices: list[str] = []
_last_call = 0


def load() -> None:
    loop.spawn(_load())


async def _load() -> None:
    global journal, scanner, _last_call
    async with lock:
        try:
            journal = _open_journal()
            scanner = Scanner(journal)
            _last_call = max((point.call or 0 for point in journal.checkpoints), default=0)
            if journal.intents:
                from ..handlers.undo import recover

                await recover()
            await settle("an interrupted call", new_call(), everything=True)
        except Exception as error:
            loaded.fail(error)
        loaded.set(None)


def _open_journal() -> Journal:
    try:
        return Journal(_FOLDER)
    except (ValueError, KeyError, TypeError, IndexError, AttributeError):
        os.rename(f"{_FOLDER}/journal", f"{_FOLDER}/journal.damaged")
        notify("The history was damaged and starts anew. The files are as they were.")
        return Journal(_FOLDER)


def new_call() -> int:
    global _last_call
    _last_call += 1
    return _last_call


def notify(notice: str) -> None:
    if notice not in _notices and len(_notices) < 20:
        _notices.append(notice)


def take_notices() -> list[str]:
    taken = _notices[:]
    _notices.clear()
    return taken


async def settle(
    label: str, call: int | None, *, everything: bool = False, trim: bool = True, **packages: Any
) -> Changes:
    """Records whatever has changed. The caller holds the lock."""
    global generation
    if not (everything or packages) and scanner.watcher.is_quiet(bool(activities)):
        return {}
    try:
        changes = await scanner.scan(everything=everything, code_ran=bool(activities))
        if not changes and not packages:
            return changes
        # Even a query changes SQLite's shared index, and that must not become what a plain undo goes back to.
        only_read = not packages and all(path.endswith("-shm") and all(sides) for path, sides in changes.items())
        # Nor must the first sight of pipes that a history of format 1 never listed.
        only_seen = not loaded.done and all(not old and new and new.kind == PIPE for old, new in changes.values())
        journal.record(label, None if only_read or (only_seen and not packages) else call, changes, **packages)
    except OSError as error:
        scanner.doubt()
        if packages:
            raise
        # A full host must not stop the very calls that would free space.
        notify(f"No checkpoint could be kept ({error.strerror}), so these changes are not listed and cannot be undone.")
        return {}
    scanner.accept(changes)
    generation += 1
    if unkept := changed.unkept(changes, 1):
        limit = f"the limit is {config.history_file_mb} MB a file, while the host has room"
        notify(f"Too large for undo to keep ({limit}): {changed.names(unkept)}.")
    if trim:
        await _trim()
    return changes


async def _trim() -> None:
    if dropped := journal.trim(config.history_mb * MB):
        from ..packages import moves

        notify(f"The history is over its {config.history_mb} MB budget: dropped the {dropped} oldest checkpoint(s).")
        await moves.empty_attic(journal.checkpoints)


async def catch_up(*, everything: bool = False) -> None:
    """Records what running code has changed so far, so that it is not put down to the next call. Needs the lock."""
    await loaded
    latest = activities[-1] if activities else None
    label, call = (latest.label, latest.call) if latest else (BACKGROUND, None)
    _credit(await settle(label, call, everything=everything))


def _credit(changes: Changes) -> None:
    for activity in activities:
        theirs = [other.placed for other in activities if other is not activity]
        own = {path: sides for path, sides in changes.items() if not any(path in placed for placed in theirs)}
        changed.merge(activity.changes, own)


def _is_settled() -> bool:
    return not lock.held and scanner.watcher.is_quiet(bool(activities))


class Activity:
    """Long work, during which other calls go on. `changes` gathers all that changed meanwhile but for their work."""

    def __init__(self, label: str, *, dry: bool = False) -> None:
        self.label = label
        # A dry run is no step for a plain undo to go back to.
        self.call: int | None = None
        self._dry = dry
        self.changes: Changes = {}
        # What it has put there itself, and so is no other's change.
        self.placed: set[str] = set()
        # Lets the call answer first. The next one waits for the checkpoint, and a crash before it loses nothing.
        self.record_in_background = False

    def place(self, path: str) -> None:
        """The folders on the way count too."""
        while path and path not in self.placed:
            self.placed.add(path)
            path = path.rpartition("/")[0]

    async def __aenter__(self) -> Activity:
        await loaded
        if not _is_settled():
            async with lock:
                await catch_up()
        self.call = None if self._dry else new_call()
        activities.append(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        if _is_settled():
            activities.remove(self)
            return
        await lock.acquire()
        recording = loop.spawn(self._record())
        if not self.record_in_background:
            await recording

    async def _record(self) -> None:
        try:
            if self.record_in_background:
                await loop.sleep(0)
            _credit(await settle(self.label, self.call))
        finally:
            activities.remove(self)
            lock.release()


class Change:
    """A short step by the supervisor itself, which nothing else of ours interleaves with.

    Unless `record` is awaited, the checkpoint is made right after the reply, before any other call's work.
    """

    def __init__(self, label: str, call: int | None = None) -> None:
        self._label, self._call = label, call
        self._recorded = False
        self.target = WORKSPACE

    async def __aenter__(self) -> Change:
        await loaded
        await lock.acquire()
        try:
            await catch_up()
        except Exception:
            lock.release()
            raise
        return self

    async def record(self, **packages: Any) -> Changes:
        self._recorded = True
        changes = await settle(self._label, self._call or new_call(), **packages)
        own = {path for path in changes if _related(f"{WORKSPACE}/{path}", self.target)}
        _credit({path: sides for path, sides in changes.items() if path not in own})
        return {path: changes[path] for path in own}

    async def __aexit__(self, *_: object) -> None:
        if self._recorded:
            lock.release()
        else:
            loop.later(0, lambda: loop.spawn(self.record()).then(lock.release))


def _related(path: str, target: str) -> bool:
    return is_within(path, target) or is_within(target, path)


def require_idle(what: str) -> None:
    if activities:
        raise Refusal(
            "session_busy", f"{what} is refused while other work runs in the session ({activities[0].label})."
        )
