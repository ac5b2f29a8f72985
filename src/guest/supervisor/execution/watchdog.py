"""The supervisor's heartbeat: sends live output, and watches memory and disk."""

from __future__ import annotations

from ...shared import linux
from ...shared.cpython import signal
from ...shared.layout import MB
from ..core import loop, processes
from ..files import own_files
from ..files.disk import disk
from ..history import recorder as workspace
from . import workers as interpreters
from .run import Run, active

_BUSY_SECS = 0.04
_IDLE_SECS = 1.0
# A dry run is ended before the sandbox as a whole, and the live variables with it, would be.
_DRY_RUN_MEMORY = 0.92
# A session that is over its limit may still write this much, so that code can run to delete things.
_SLACK_BYTES = MB

_beat = 0
_slow = True
_allowed = 0
_checking = False


def start() -> None:
    loop.spawn(check_disk(walk=True))
    _schedule(_IDLE_SECS)


def quicken() -> None:
    if _slow:
        _schedule(_BUSY_SECS)


def _schedule(seconds: float) -> None:
    global _beat, _slow
    _beat += 1
    beat, _slow = _beat, seconds == _IDLE_SECS
    loop.later(seconds, lambda: _tick() if beat == _beat else None)


def _tick() -> None:
    stirring = workspace.loaded.done and hasattr(workspace, "scanner") and workspace.scanner.watcher.drain()
    for run in active.values():
        run.sink.flush()
        look_at_memory(run)
    busy = bool(active or stirring or processes.pids() - interpreters.idle_pids())
    if not _checking and disk.needs_walk(busy):
        loop.spawn(check_disk(walk=True))
    if not busy and not _slow:
        linux.release_buffers()
    _schedule(_BUSY_SECS if busy else _IDLE_SECS)


def look_at_memory(run: Run) -> None:
    used, limit = processes.memory()
    run.memory_share = max(run.memory_share, used / limit)
    if run.leader and (pages := processes.read_proc(f"{run.leader}/statm").split()):
        run.peak_bytes = max(run.peak_bytes, int(pages[1]) * 4096)
    if run.dry and used > limit * _DRY_RUN_MEMORY:
        run.stop("memory", grace=0)


async def check_disk(*, walk: bool) -> None:
    """Kills whatever makes a session grow past its limit, or the host's free space fall below the floor."""
    global _allowed, _checking
    if not walk and not disk.may_be_over():
        return
    before, _checking = disk.used, True
    try:
        used = await disk.measure()
        if used > disk.limit:
            own_files.prune_pictures()
            used = await disk.measure()
    finally:
        _checking = False
    _allowed = max(disk.limit, min(_allowed, used + _SLACK_BYTES)) if _allowed else max(disk.limit, used + _SLACK_BYTES)
    if used <= _allowed and not (disk.below_floor and used > before + _SLACK_BYTES):
        return
    _allowed = used + _SLACK_BYTES
    running = [run for run in active.values() if not run.ended.done]
    for run in running:
        run.disk_when_stopped = disk.describe()
        run.stop("disk", grace=0)
    strays = processes.pids() - interpreters.idle_pids()
    if not active:
        # With no call running, the writer may be a thread of the lasting interpreter.
        strays.add(interpreters.live.process.pid)
    processes.send_signal(strays, signal.SIGKILL)
    if not running:
        workspace.notify(f"The disk limit was passed, so background work was stopped. {disk.describe()}")
