"""A session's variables beyond the life of its worker. Every execution passes here, so the rest loads at first use."""

from __future__ import annotations

import os
import time

from ...shared.layout import VOLUME
from ...shared.typing_lite import Json
from ..core.config import Config
from ..core.loop import Future, Loop
from ..execution.run import Runs
from ..files import tree
from ..files.disk import Disk
from ..history.recorder import Recorder
from ..history.store import Store
from ..packages import environment
from .timeline import Timeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .load import Load
    from .saver import Saver
    from .snapshots import Snapshots

_FOLDER = f"{VOLUME}/variables"
_LOADING = f"{_FOLDER}/loading"
_QUIET_SECS = 0.15


class Keeper:
    def __init__(self, loop: Loop, config: Config, disk: Disk, recorder: Recorder, runs: Runs) -> None:
        self._loop, self._config, self._disk, self._recorder, self._runs = loop, config, disk, recorder, runs
        self.enabled = config.keep_variables and any(
            os.path.isdir(f"{site}/cloudpickle") for site in environment.image_sites()
        )
        self.timeline = Timeline(f"{_FOLDER}/timeline" if self.enabled else None)
        # An undo or a fork has said what the next worker will lack.
        self.told = False
        self._stale = not self.enabled and os.path.isdir(_FOLDER)
        self._removal: Future[None] | None = None
        self._quiet_since = 0.0
        self._timer_is_set = False
        self._snapshots: Snapshots | None = None
        self._saver: Saver | None = None

    @property
    def snapshots(self) -> Snapshots:
        if self._snapshots is None:
            from .snapshots import Snapshots

            self._snapshots = Snapshots(Store(self._loop, f"{_FOLDER}/chunks", self._disk.account_for), self.timeline)
        return self._snapshots

    @property
    def saver(self) -> Saver:
        if self._saver is None:
            from .saver import Saver

            parts = self._loop, self._config, self._disk, self._recorder, self._runs
            self._saver = Saver(*parts, self.snapshots, self.timeline)
        return self._saver

    @property
    def awaits_loading(self) -> bool:
        """Whether the next cell would meet a new worker, where an earlier one has run code."""
        worker, latest = self._runs.workers.persistent, self.timeline.latest
        return self.enabled and not (worker.used and worker.alive) and bool(latest["snapshot"] or latest["until"])

    def manifest(self) -> Json | None:
        return self.snapshots.manifest(self.timeline.latest["snapshot"])

    def new_load(self, manifest: Json) -> Load:
        from .load import Load

        return Load(self._loop, self._config, self.snapshots.store, manifest, _LOADING)

    def end_load(self) -> None:
        """The sandbox has outlived it."""
        try:
            os.unlink(_LOADING)
        except FileNotFoundError:
            pass

    def begin(self, kind: str, code: str) -> Json:
        if self._stale and kind in ("inline", "reset"):
            # They would no longer be what the session last had.
            self._stale = False
            self._removal = self._loop.spawn(tree.remove_path(self._loop, _FOLDER))
        self._set_timer(_QUIET_SECS)
        return self.timeline.begin(kind, code, self._recorder.journal.next_id)

    def end(self, step: Json, status: str) -> None:
        self.timeline.end(step, status, self._recorder.journal.next_id)
        if step["kind"] == "inline":
            self._quiet_since = time.monotonic()
        self._set_timer(_QUIET_SECS)

    async def save_now(self) -> None:
        """Returns when the last cell's variables are saved, as far as they can be."""
        if self.enabled:
            self.flush_timeline()
            await self._save(even_if_unchanged=self._runs.workers.persistent.goes_on, urgent=True)

    async def settled(self) -> None:
        """Returns when no save is going on."""
        if self._saver:
            async with self._saver.lock:
                pass

    def save_soon(self) -> None:
        """For after a dry run, beside which no save begins."""
        self._set_timer(_QUIET_SECS)

    async def drop_all(self) -> None:
        step = self.begin("reset", "# reset_session: all variables were dropped")
        self.end(step, "ok")
        if self._removal:
            await self._removal
        if self.enabled:
            self.saver.abort()
            async with self.saver.lock:
                self.timeline.add_state(step["number"], None, None)
                self.timeline.drop_states(len(self.timeline.states) - 1)
                self.saver.trim()

    def earlier_bytes(self) -> int:
        """What only rewinding needs."""
        if not self.enabled or len(self.timeline.states) == 1:
            return 0
        return self.snapshots.earlier_bytes()

    def _set_timer(self, seconds: float) -> None:
        if self.enabled and not self._timer_is_set:
            self._timer_is_set = True
            self._loop.later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._timer_is_set = False
        self.flush_timeline()
        if (left := self._quiet_since + _QUIET_SECS - time.monotonic()) > 0:
            self._set_timer(left)
        elif self.timeline.latest["until"]:
            self._loop.spawn(self._save(even_if_unchanged=False, urgent=False))

    def flush_timeline(self) -> None:
        # A full host must not stop the very calls that would free space.
        try:
            self.timeline.flush()
        except OSError:
            pass

    async def _save(self, *, even_if_unchanged: bool, urgent: bool) -> None:
        worker = self._runs.workers.persistent
        if not worker.used or not (self.timeline.latest["until"] or even_if_unchanged):
            await self.settled()
            return
        async with self.saver.lock:
            quiet = time.monotonic() - self._quiet_since >= _QUIET_SECS * 0.9
            may_begin = urgent or (quiet and not any(run.dry for run in self._runs.active.values()))
            if may_begin and (self.timeline.latest["until"] or even_if_unchanged):
                try:
                    await self.saver.save()
                except OSError:
                    pass
