"""The supervisor's side of a dry run. runner/view.py builds the view."""

from __future__ import annotations

import contextlib
import os
import signal
import stat

from ..core import loop, processes
from ..core.errors import Refusal
from ..files import tree
from ..hints import Json
from ..history import changes, preview, workspace
from ..layout import ENVIRONMENT, MB, WORKSPACE
from . import interpreters
from .interpreters import Interpreter
from .launch import Input, shell_program
from .link import Link
from .outlet import Outlet
from .run import Run

_LEAST_FREE_BYTES = 48 * MB
# Shares of the memory that is free: for written files, and for new allocations.
_SCRATCH_SHARE = 0.35
_MEMORY_SHARE = 0.5
_FORK_SECS = 20

_overlay_is_proved = False


async def run(this: Run, cell: Json, stdin: Input | None) -> Json:
    if cell["kind"] == "inline":
        return await _in_fork_of(interpreters.lasting(), this, cell, stdin)
    if cell["kind"] == "shell":
        cell["shell"] = shell_program()
    interpreter = interpreters.fresh(cell)
    try:
        return await _in_fork_of(interpreter, this, cell, stdin)
    finally:
        interpreters.release(interpreter)


async def _in_fork_of(parent: Interpreter, this: Run, cell: Json, stdin: Input | None) -> Json:
    global _overlay_is_proved
    used, limit = processes.memory()
    if limit - used < _LEAST_FREE_BYTES:
        raise Refusal("dry_run_unavailable", f"A dry run needs {_LEAST_FREE_BYTES // MB} MB of free memory.")
    room = {"scratch": int((limit - used) * _SCRATCH_SHARE), "memory": int((limit - used) * _MEMORY_SHARE)}
    outlet, link = Outlet(), Link()
    refusals: list[str] = []
    paused: set[int] = set()
    apart: loop.Future[None] = loop.Future()

    def hear(message: Json) -> None:
        if "refused" in message and not link.received_fds:
            refusals.append(str(message["refused"])[:500])
        if "apart" in message:
            apart.set(None)
        this.hear(message)

    def clear_the_way() -> None:
        # Paused processes can neither change the layers under the view nor open a socket that shows in it. They are
        # paused only now: gVisor hangs up on a process group with a paused member when the fork leaves it.
        if not this.ended.done:
            paused.update(_pause_all_but(parent.process.pid, this.leader))
            link.send({"endpoints": _endpoints() if _may_have_endpoints() else []})

    try:
        outlet.connect(this.sink)
        view = {**room, "mark": link.expect(hear, fds=2), "proved": _overlay_is_proved}
        fds = [link.child_end, *outlet.child_ends, *([stdin.child_end] if stdin else [])]
        exited = await _fork(parent, this, {"do": "dry_run", **cell, "view": view}, fds, (link, outlet))
        apart.then(clear_the_way)
        code = await exited
        if not parent.alive:
            processes.send_signal(this.own_processes(), signal.SIGKILL)
        this.ended.set(None)
        link.read_rest()
        outlet.connect(None)
        if this.stopped:
            await this.stopped
        result: Json = {"room": room}
        if len(link.received_fds) == 2:
            _overlay_is_proved = True
            result.update(await _read_view(this, *link.received_fds))
        elif not this.stop_reason:
            reason = refusals[0] if refusals else "the fork ended before its view was ready"
            raise Refusal("dry_run_unavailable", f"Nothing ran, as a dry run could not be kept apart: {reason}.")
        if not parent.alive and parent is interpreters.live:
            interpreters.restart()
            result["state_lost"] = True
        if cell["kind"] == "subprocess" or not this.report:
            result["exit"] = code
        return result
    finally:
        link.close()
        processes.send_signal(paused, signal.SIGCONT)


def _endpoints() -> list[str]:
    """The sockets and named pipes on the volume."""
    found = []
    for root in (WORKSPACE, ENVIRONMENT):
        items = tree.walk(workspace.scanner.root, root, as_user=False)
        found += [f"{root}/{i.path}" for i in items if stat.S_ISSOCK(i.stat.st_mode) or stat.S_ISFIFO(i.stat.st_mode)]
    return found


def _may_have_endpoints() -> bool:
    """The search walks the volume, so it is made only if some process has a socket or a pipe with a name."""
    if any(len(line.split()) > 7 for line in processes.read_proc("net/unix").splitlines()[1:]):
        return True
    for link, path in processes.open_files():
        with contextlib.suppress(OSError):
            if path.startswith((WORKSPACE, ENVIRONMENT)) and stat.S_ISFIFO(os.stat(link).st_mode):
                return True
    return False


def _pause_all_but(interpreter: int, fork: int | None) -> set[int]:
    """Returns those to resume: one that was stopped before stays so."""
    running = set()
    for pid in processes.pids() - {interpreter, fork}:
        state, parent, *_ = processes.read_proc(f"{pid}/stat").rpartition(b")")[2].split() or (b"T", b"0")
        if state != b"T" and int(parent) != fork:
            running.add(pid)
    processes.send_signal(running, signal.SIGSTOP)
    return running


async def _fork(
    parent: Interpreter, this: Run, request: Json, fds: list[int], ends: tuple[Link, Outlet]
) -> loop.Future[int]:
    """Returns once the fork exists, or has failed. The result gives its exit code."""
    forked: loop.Future[None] = loop.Future()
    exited: loop.Future[int] = loop.Future()

    def hear(message: Json) -> None:
        child, code = message.get("child"), message.get("exit")
        if isinstance(child, int) and child > 1:
            this.leader = child
            forked.set(None)
        elif isinstance(code, int):
            exited.set(code)

    this.mark_start()
    parent.on_exit = lambda: exited.set(-signal.SIGKILL)
    parent.link.send({**request, "mark": parent.link.expect(hear), "stale_imports": True}, fds)
    for end in ends:
        end.handed_over()
    await loop.first(forked, exited, loop.sleep(_FORK_SECS))
    if not forked.done and not exited.done:
        processes.send_signal([parent.process.pid], signal.SIGKILL)
    elif this.stop_reason and this.leader:
        processes.send_signal([this.leader], signal.SIGKILL)
    return exited


async def _read_view(this: Run, merged: int, upper: int) -> Json:
    async with workspace.lock:
        found = await preview.changes_in_view(merged, upper)
        if destroyed := changes.unkept(found, 0):
            this.notices.append(f"Too large for undo to keep, so a real run is final for: {changes.names(destroyed)}.")
        return {"changes": changes.summary(found), "diffs": preview.diffs(merged, found)}
