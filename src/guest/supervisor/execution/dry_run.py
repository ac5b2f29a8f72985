"""The supervisor's side of a dry run. worker/view.py builds the view."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import time

from ...shared.layout import ENVIRONMENT, MB, WORKSPACE
from ...shared.typing_lite import Json
from ..core import loop, processes
from ..core.errors import Refusal
from ..files import tree
from ..history import changes, preview
from ..history import recorder as workspace
from ..history.restore import restore
from . import workers as interpreters
from .launch import Input, shell_program
from .output_sink import Outlet
from .run import Run
from .worker_connection import Link
from .workers import Interpreter

_LEAST_FREE_BYTES = 48 * MB
# Shares of the memory that is free: for written files, and for new allocations.
_SCRATCH_SHARE = 0.35
_MEMORY_SHARE = 0.5
_FORK_SECS = 20
_PAUSE_SECS = 0.5

_overlay_is_proved = False


async def run(this: Run, cell: Json, stdin: Input | None, activity: workspace.Activity) -> Json:
    if cell["kind"] == "inline":
        return await _DryRun(this, interpreters.lasting(), activity).carry_out(cell, stdin)
    if cell["kind"] == "shell":
        cell["shell"] = shell_program()
    # It is started without the call's variables, which could have it run anything.
    interpreter = interpreters.fresh(cell)
    try:
        return await _DryRun(this, interpreter, activity).carry_out(cell, stdin)
    finally:
        interpreters.release(interpreter)


class _DryRun:
    def __init__(self, this: Run, parent: Interpreter, activity: workspace.Activity) -> None:
        self._run, self._parent, self._activity = this, parent, activity
        self._refusal = "the fork ended before its view was ready"
        self._paused: list[int] = []
        self._hidden: list[str] = []
        self._forked: loop.Future[None] = loop.Future()
        self._apart: loop.Future[None] = loop.Future()
        self._exited: loop.Future[int] = loop.Future()

    async def carry_out(self, cell: Json, stdin: Input | None) -> Json:
        room = _room()
        self._link, outlet = Link(), Outlet()
        try:
            outlet.connect(self._run.sink)
            await self._fork(cell, room, outlet, stdin)
            try:
                await self._let_it_run()
                await self._put_back_real_changes()
            finally:
                processes.send_signal(self._paused, signal.SIGCONT)
            code = await self._exited
            if not self._parent.alive:
                processes.send_signal(self._run.own_processes(), signal.SIGKILL)
            self._run.ended.set(None)
            self._link.read_rest()
            outlet.connect(None)
            if self._run.stopped:
                await self._run.stopped
            result = {"room": room, **await self._read_view()}
        finally:
            self._link.close()
        if not self._parent.alive and self._parent is interpreters.live:
            interpreters.restart()
            result["state_lost"] = True
        if cell["kind"] == "subprocess" or not self._run.report:
            result["exit"] = code
        return result

    async def _fork(self, cell: Json, room: Json, outlet: Outlet, stdin: Input | None) -> None:
        """Returns once the fork exists, or has failed."""
        this, parent, link = self._run, self._parent, self._link
        anew = cell["kind"] == "subprocess" and interpreters.needs_own_start(cell)

        def hear_fork(message: Json) -> None:
            if "refused" in message and not link.received_fds:
                self._refusal = str(message["refused"])[:500]
            if "apart" in message:
                self._apart.set(None)
            if "view" in message and anew and not this.report:
                link.send({"do": "run", **cell, "mark": mark, "stale_imports": False})
            this.hear(message)

        mark = link.expect(hear_fork, fds=2)
        view = {**room, "mark": mark, "proved": _overlay_is_proved, "start_anew": anew}
        request = {"do": "dry_run", **cell, "view": view, "stale_imports": True}
        this.mark_start()
        parent.on_exit = lambda: self._exited.set(-signal.SIGKILL)
        fds = [link.child_end, *outlet.child_ends, *([stdin.child_end] if stdin else [])]
        parent.link.send({**request, "mark": parent.link.expect(self._hear_parent)}, fds)
        link.handed_over()
        outlet.handed_over()
        await loop.first(self._forked, self._exited, loop.sleep(_FORK_SECS))
        if not self._forked.done and not self._exited.done:
            processes.send_signal([parent.process.pid], signal.SIGKILL)
        elif this.stop_reason and this.leader:
            processes.send_signal([this.leader], signal.SIGKILL)

    def _hear_parent(self, message: Json) -> None:
        child, code = message.get("child"), message.get("exit")
        if isinstance(child, int) and child > 1:
            self._run.leader, self._parent.goes_on = child, bool(message.get("goes_on"))
            self._forked.set(None)
        elif isinstance(code, int):
            self._exited.set(code)

    async def _let_it_run(self) -> None:
        """Returns when the fork has ended, with every other process still paused."""
        fork = self._run.leader
        await loop.first(self._apart, self._exited)
        if not fork or self._exited.done:
            return
        # Paused processes can neither change the layers under the view nor open a socket that shows in it. They are
        # paused only now: gVisor hangs up on a process group with a paused member when the fork leaves it.
        self._paused = _pause_all_but(fork, last=self._parent.process.pid)
        if self._run.beside_others:
            await self._record_background_work()
        self._hidden = _endpoints() if _may_have_endpoints() else []
        self._link.send({"endpoints": self._hidden})
        pause = 0.0005
        while not self._exited.done and processes.state_of(fork) != b"Z":
            if self._link.ended.done:
                await loop.sleep(pause := min(0.05, pause * 1.5))
            else:
                await loop.first(self._link.ended, loop.sleep(0.05))

    async def _record_background_work(self) -> None:
        """What other threads and processes wrote until they were paused is theirs, and stays."""
        deadline = time.monotonic() + _PAUSE_SECS
        while time.monotonic() < deadline and any(processes.state_of(pid) not in b"TZ" for pid in self._paused):
            await loop.sleep(0.001)
        async with workspace.lock:
            await workspace.settle(workspace.BACKGROUND, None)
            self._activity.changes.clear()

    async def _put_back_real_changes(self) -> None:
        """Whatever found a way past the view, the workspace ends as it began. Both steps stay in the history."""
        async with workspace.lock:
            watcher, journal = workspace.scanner.watcher, workspace.journal
            if self._run.beside_others and not self._paused:
                # The fork failed, so all that was written is the others' own.
                return
            watcher.drain()
            await workspace.catch_up(everything=bool(watcher.suspects))
            # A file tool may since have written the same path.
            found = {p: sides for p, sides in self._activity.changes.items() if journal.state.get(p) == sides[1]}
            if not found:
                return
            lost = changes.unkept(found, 0)
            wanted = {path: before for path, (before, _) in found.items() if path not in lost}
            lost += await restore(workspace.scanner.root, journal.store, wanted, {})
            await workspace.settle("put back after a dry run", None, everything=True)
        notice = "Code from an earlier call changed real files during this dry run."
        if restored := sorted(found.keys() - lost):
            notice += f" They were put back, so reopen any that are open: {changes.names(restored)}."
        if lost:
            notice += f" These could not be put back: {changes.names(lost)}."
        self._run.notices.append(f"{notice} Its variables may have changed too; reset_session removes that code.")

    async def _read_view(self) -> Json:
        global _overlay_is_proved
        if len(self._link.received_fds) != 2:
            if self._run.stop_reason:
                return {}
            reason = " ".join([f"{self._refusal}.", *self._run.notices])
            raise Refusal("dry_run_unavailable", f"Nothing ran, as a dry run could not be kept apart: {reason}")
        _overlay_is_proved = True
        merged, upper = self._link.received_fds
        async with workspace.lock:
            found = await preview.changes_in_view(merged, upper)
            for path in (each.removeprefix(f"{WORKSPACE}/") for each in self._hidden):
                if path in found and found[path][1] is None:
                    del found[path]
            if destroyed := changes.unkept(found, 0):
                final = changes.names(destroyed)
                self._run.notices.append(f"Too large for undo to keep, so a real run is final for: {final}.")
            return {"changes": changes.summary(found), "diffs": preview.diffs(merged, found)}


def _room() -> Json:
    used, limit = processes.memory()
    if limit - used < _LEAST_FREE_BYTES:
        raise Refusal("dry_run_unavailable", f"A dry run needs {_LEAST_FREE_BYTES // MB} MB of free memory.")
    return {"scratch": int((limit - used) * _SCRATCH_SHARE), "memory": int((limit - used) * _MEMORY_SHARE)}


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


def _pause_all_but(fork: int, last: int) -> list[int]:
    """Returns those to resume, `last` first. One that was stopped before stays so."""
    others = [
        pid
        for pid, (parent, _) in processes.lineage().items()
        if fork not in (pid, parent) and pid != last and processes.state_of(pid) != b"T"
    ]
    processes.send_signal([*others, last], signal.SIGSTOP)
    return [last, *others]
