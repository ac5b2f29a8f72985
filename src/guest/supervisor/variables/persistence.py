"""A session's variables beyond the life of its worker. Every execution passes here, so the rest loads at first use."""

from __future__ import annotations

import os
import time

from ...shared.layout import VOLUME
from ...shared.typing_lite import Json
from ..core.config import Config
from ..core.loop import Future, Lock, Loop
from ..execution.interpreter import LIVE, NEEDS_LOADING
from ..execution.run import Runs
from ..files import tree
from ..files.disk import Disk
from ..history.recorder import Recorder
from ..packages import environment
from ..record.calls import CHANGING, Call
from ..record.store import Store
from .states import States

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .load import Load
    from .saver import Saver
    from .snapshots import Snapshots

_FOLDER = f"{VOLUME}/variables"
_LOADING = f"{_FOLDER}/loading"
_QUIET_SECS = 0.15


class Persistence:
    def __init__(self, loop: Loop, config: Config, disk: Disk, recorder: Recorder, runs: Runs) -> None:
        self._loop, self._config, self._disk, self._recorder, self._runs = loop, config, disk, recorder, runs
        self.enabled = config.keep_variables and any(
            os.path.isdir(f"{site}/cloudpickle") for site in environment.image_sites()
        )
        self.states = States(recorder.database if self.enabled else None)
        # Held for as long as a saving fork exists, or chunks that no state names yet.
        self.lock = Lock(loop)
        self._interpreter = runs.workers.interpreter
        self._interpreter.has_saved_variables = lambda: (
            self.enabled and any(map(self.states.latest.get, ("snapshot", "until")))
        )
        # An undo or a fork has said what the next worker will lack.
        self.is_reported = False
        self._stale = not self.enabled and (bool(recorder.database.facts.get("states")) or os.path.isdir(_FOLDER))
        self._removal: Future[None] | None = None
        self._quiet_since = 0.0
        self._timer_is_set = False
        self._snapshots: Snapshots | None = None
        self._saver: Saver | None = None

    @property
    def snapshots(self) -> Snapshots:
        if self._snapshots is None:
            from .snapshots import Snapshots

            store = Store(self._loop, self._recorder.database, f"{_FOLDER}/chunks", self._disk.account_for)
            self._snapshots = Snapshots(store, self.states)
        return self._snapshots

    @property
    def saver(self) -> Saver:
        if self._saver is None:
            from .saver import Saver

            parts = self._loop, self._config, self._disk, self._recorder, self._runs
            self._saver = Saver(*parts, self.snapshots, self.states)
        return self._saver

    @property
    def awaits_loading(self) -> bool:
        """Whether the next cell would meet a new worker, where an earlier one has run code."""
        return self._interpreter.state == NEEDS_LOADING

    def manifest(self) -> Json | None:
        return self.snapshots.manifest(self.states.latest["snapshot"])

    def aliases(self) -> dict[str, str]:
        """Those that the next cell will meet."""
        self._interpreter.running()
        return (self.manifest() or {}).get("aliases", {}) if self.awaits_loading else self._interpreter.aliases

    def names_to_load(self) -> list[str]:
        """Of the modules and the environment variables that the saved variables will bring before the next cell."""
        manifest = self.manifest() if self.awaits_loading else None
        setting = manifest["setting"] if manifest else {}
        return [str(name) for key in ("submodules", "environment") for name in setting.get(key, ())]

    def last_change(self) -> int:
        found = self._recorder.calls.find("kind IN (?, ?, ?) ORDER BY since DESC LIMIT 1", *CHANGING)
        return max(self.states.last_change, found[0]["number"] if found else 0)

    def begin_with(self, state: Json) -> None:
        """Of the session that this one is a fork of."""
        self.snapshots.store.flush()
        self.states.add(self._recorder.calls.last_number, state["snapshot"], state["from"])
        self.states.drop_oldest(len(self.states.all) - 1)
        self.is_reported = True

    def new_load(self, manifest: Json) -> Load:
        from .load import Load

        return Load(self._loop, self._config, self.snapshots.store, manifest, self.states.cells, _LOADING)

    def end_load(self) -> None:
        """The sandbox has outlived it."""
        try:
            os.unlink(_LOADING)
        except FileNotFoundError:
            pass

    def begin(self, label: str, kind: str, code: str) -> Call:
        if self._stale and kind in ("inline", "reset"):
            # They would no longer be what the session last had.
            self._stale = False
            self._recorder.database.note("states", [])
            self._removal = self._loop.spawn(tree.remove_path(self._loop, _FOLDER))
        call = self._recorder.calls.begin(label, kind, code)
        if kind in CHANGING:
            self.states.note_change(call.number)
            self._recorder.rewinds_to = call.number if self.enabled else 0
        return call

    def end(self, call: Call, status: str) -> None:
        self._recorder.calls.end(call, status)
        if call.kind == "inline":
            self._quiet_since = time.monotonic()
        self._set_timer(_QUIET_SECS)

    async def save_now(self) -> None:
        """Returns when the last cell's variables are saved, as far as they can be."""
        if self.enabled:
            await self._save(even_if_unchanged=self._interpreter.has_background_work, urgent=True)

    async def save_at_the_end(self) -> None:
        """As `save_now`, for an interpreter that will run no more code. This may end it."""
        await self.save_now()
        if self.enabled and self._interpreter.state == LIVE and self.saver.lacked_memory():
            await self._save(even_if_unchanged=True, urgent=True, alone=True)

    async def settled(self) -> None:
        """Returns when no save is going on."""
        async with self.lock:
            pass

    def save_soon(self) -> None:
        """For after a dry run, beside which no save begins."""
        self._set_timer(_QUIET_SECS)

    async def drop_all(self, label: str) -> None:
        call = self.begin(label, "reset", "# reset_session: all variables were dropped")
        self.end(call, "ok")
        if self._removal:
            await self._removal
        if self.enabled:
            self.saver.abort()
            async with self.lock:
                self.states.add(call.number, None, None)
                self.states.drop_oldest(len(self.states.all) - 1)
                self.saver.trim()
            await self._recorder.database.committed()

    def earlier_bytes(self) -> int:
        """What only rewinding needs."""
        if not self.enabled or len(self.states.all) == 1:
            return 0
        return self.snapshots.earlier_bytes()

    def _set_timer(self, seconds: float) -> None:
        if self.enabled and not self._timer_is_set:
            self._timer_is_set = True
            self._loop.later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._timer_is_set = False
        if (left := self._quiet_since + _QUIET_SECS - time.monotonic()) > 0:
            self._set_timer(left)
        elif self.states.latest["until"]:
            self._recorder.behind(self._save(even_if_unchanged=False, urgent=False))

    async def _save(self, *, even_if_unchanged: bool, urgent: bool, alone: bool = False) -> None:
        async with self.lock:
            quiet = time.monotonic() - self._quiet_since >= _QUIET_SECS * 0.9
            may_begin = urgent or (quiet and not any(run.dry for run in self._runs.active.values()))
            if may_begin and self._interpreter.state == LIVE and (self.states.latest["until"] or even_if_unchanged):
                try:
                    await self.saver.save(alone=alone)
                except OSError as error:
                    self._recorder.notify(
                        f"The variables could not be saved ({error.strerror}), so a restart would lose the newer ones."
                    )
