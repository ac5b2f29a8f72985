"""The two ways in which a handler's work becomes a checkpoint."""

from __future__ import annotations

from ...shared.layout import WORKSPACE
from ...shared.typing_lite import Any, Callable
from ..core.loop import Future
from ..files.guard import is_within
from ..record.calls import with_ref
from .changes import Changes
from .recorder import BaseActivity, Recorder


class Activity(BaseActivity):
    """Long work, which holds no lock until it ends."""

    def __init__(self, recorder: Recorder, label: str, *, dry: bool = False) -> None:
        super().__init__(label, passive=dry)
        self._recorder = recorder
        # Lets the call answer first. The next one waits for the checkpoint, and a crash before it loses nothing.
        self.record_in_background = False
        # Says whether nothing is left running that could change a file. The call may then answer once it has the list.
        self.has_ended: Callable[[], bool] = bool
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
        self._recorder.activities.append(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._recorder.is_settled() and not self.after:
            self._recorder.activities.remove(self)
            return
        await self._recorder.lock.acquire()
        loop = self._recorder.loop
        listed: Future[None] = loop.future()
        recording = self._recorder.behind(self._record(listed))
        if not self.record_in_background:
            await loop.first(recording, listed)

    async def _record(self, listed: Future[None]) -> None:
        def on_listed(changes: Changes) -> None:
            self._recorder.credit(changes)
            listed.set(None)

        try:
            if self.record_in_background:
                await self._recorder.loop.sleep(0)
            early = on_listed if self._recorder.activities == [self] and self.has_ended() else None
            self._recorder.credit(await self._recorder.settle(self.label, passive=self.passive, on_listed=early))
            if self.after:
                self.after()
        finally:
            self._recorder.activities.remove(self)
            self._recorder.lock.release()


class Change:
    """A short step by the supervisor itself, which nothing else of ours interleaves with.

    Unless `record` is awaited, the checkpoint is made right after the reply, before any other call's work.
    """

    def __init__(self, recorder: Recorder, label: str) -> None:
        self._recorder, self._label = recorder, with_ref(label)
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

    def take_number(self) -> None:
        self._recorder.calls.row(self._label)

    async def record(self, **packages: Any) -> Changes:
        self._recorded = True
        changes = await self._recorder.settle(self._label, **packages)
        own = {path for path in changes if _related(f"{WORKSPACE}/{path}", self.target)}
        self._recorder.credit({path: sides for path, sides in changes.items() if path not in own})
        return {path: changes[path] for path in own}

    async def __aexit__(self, *_: object) -> None:
        recorder = self._recorder
        if self._recorded:
            recorder.lock.release()
        else:
            recorder.loop.later(0, lambda: recorder.behind(self.record()).then(recorder.lock.release))


def _related(path: str, target: str) -> bool:
    return is_within(path, target) or is_within(target, path)
