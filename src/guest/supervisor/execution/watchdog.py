"""The supervisor's heartbeat: sends live output, and watches memory and disk.

It sleeps while the only processes are stopped workers. The kernel tells their parent if anything continues one.
"""

from __future__ import annotations

from ...shared import linux
from ...shared.cpython import signal
from ...shared.layout import MB
from ..core import processes
from ..core.config import Config
from ..core.loop import Loop
from ..files.disk import Disk
from ..files.own_files import OwnFiles
from ..history.recorder import Recorder
from .run import Run, Runs

_BUSY_SECS = 0.04
_IDLE_SECS = 1.0
# A dry run is ended before the sandbox as a whole, and the live variables with it, would be.
_DRY_RUN_MEMORY = 0.92
# A session that is over its limit may still write this much, so that code can run to delete things.
_SLACK_BYTES = MB


class Watchdog:
    def __init__(
        self, loop: Loop, config: Config, disk: Disk, own_files: OwnFiles, recorder: Recorder, runs: Runs
    ) -> None:
        self._loop, self._config, self._disk = loop, config, disk
        self._own_files, self._recorder, self._runs = own_files, recorder, runs
        # Numbers the timers, of which only the latest counts.
        self._beat = 0
        self._slow = True
        self._is_asleep = False
        # The bytes of disk above which code is stopped.
        self._allowed = 0
        self._checking = False

    def start(self) -> None:
        self._loop.spawn(self.check_disk(walk=True))
        self._schedule(_IDLE_SECS)

    def wake(self) -> None:
        if self._is_asleep:
            self._is_asleep = False
            self._disk.note_idle()
            self._schedule(_IDLE_SECS)

    def speed_up(self) -> None:
        if self._slow:
            self._schedule(_BUSY_SECS)

    def _schedule(self, seconds: float) -> None:
        self._beat += 1
        beat, self._slow = self._beat, seconds == _IDLE_SECS
        self._loop.later(seconds, lambda: self._tick() if beat == self._beat else None)

    def _tick(self) -> None:
        files_changed = self._recorder.loaded.done and self._recorder.scanner.watcher.drain()
        for run in self._runs.active.values():
            run.output.flush()
            self.look_at_memory(run)
        busy = bool(self._runs.active or files_changed or self._has_strays())
        if not self._checking and self._disk.needs_walk(busy):
            self._loop.spawn(self.check_disk(walk=True))
        if not busy and not self._slow:
            linux.release_buffers()
        self._is_asleep = not busy and self._slow and self._runs.workers.pause_idle() and not self._has_strays()
        if not self._is_asleep:
            self._schedule(_BUSY_SECS if busy else _IDLE_SECS)

    def _has_strays(self) -> bool:
        return bool(processes.pids() - self._runs.workers.idle_pids())

    def look_at_memory(self, run: Run) -> None:
        used, limit = processes.memory(self._config.memory_mb)
        run.memory_share = max(run.memory_share, used / limit)
        if run.leader and (pages := processes.read_proc(f"{run.leader}/statm").split()):
            run.peak_bytes = max(run.peak_bytes, int(pages[1]) * 4096)
        if run.dry and used > limit * _DRY_RUN_MEMORY:
            run.stop("memory", grace=0)

    async def check_disk(self, *, walk: bool) -> None:
        """Kills whatever makes a session grow past its limit, or the host's free space fall below the floor."""
        if not walk and not self._disk.may_be_over():
            return
        before, self._checking = self._disk.used, True
        try:
            used = await self._disk.measure()
            if used > self._disk.limit:
                self._own_files.prune_pictures()
                used = await self._disk.measure()
        finally:
            self._checking = False
        ceiling = used + _SLACK_BYTES
        self._allowed = max(self._disk.limit, min(self._allowed or ceiling, ceiling))
        if used <= self._allowed and not (self._disk.below_floor and used > before + _SLACK_BYTES):
            return
        self._allowed = ceiling
        running = [run for run in self._runs.active.values() if not run.ended.done]
        for run in running:
            run.disk_when_stopped = self._disk.describe()
            run.stop("disk", grace=0)
        strays = processes.pids() - self._runs.workers.idle_pids()
        if not self._runs.active:
            # With no call running, the writer may be a thread of the persistent worker.
            strays.add(self._runs.workers.interpreter.worker.process.pid)
        processes.send_signal(strays, signal.SIGKILL)
        if not running:
            self._recorder.notify(f"The disk limit was passed, so background work was stopped. {self._disk.describe()}")
