"""The supervisor's side of a dry run. worker/view.py builds the view."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import time

from ...shared.layout import ENVIRONMENT, LASTING_HOME, MB, WORKSPACE
from ...shared.typing_lite import Callable, Json
from ..core import processes
from ..core.config import Config
from ..core.errors import Refusal
from ..core.loop import Future, Loop
from ..files import tree
from ..files.guard import PathGuard
from ..history import changes, preview
from ..history.activities import Activity
from ..history.put_back import put_back
from ..history.recorder import BACKGROUND, Recorder
from .executor import Input, shell_program
from .output_sink import OutputSink
from .run import Run
from .worker import Worker
from .worker_connection import WorkerConnection
from .workers import Workers, needs_own_start

_LEAST_FREE_BYTES = 48 * MB
# Shares of the memory that is free: for written files, and for new allocations.
_SCRATCH_SHARE = 0.35
_MEMORY_SHARE = 0.5
_FORK_SECS = 20
_PAUSE_SECS = 0.5

Listener = Callable[[WorkerConnection, Json], None]


class DryRuns:
    def __init__(self, loop: Loop, config: Config, guard: PathGuard, workers: Workers, recorder: Recorder) -> None:
        self.loop, self.config, self.guard, self.workers, self.recorder = loop, config, guard, workers, recorder
        # Once one view has been built, this runsc is known to be fit for them.
        self.overlay_is_checked = False

    async def launch(
        self,
        run: Run,
        cell: Json,
        stdin: Input | None,
        activity: Activity,
        *,
        live: bool,
        listener: Listener | None = None,
    ) -> Json:
        """In a fork of the `live` interpreter, or of a new one. `listener` hears the fork's messages too."""
        if live:
            return await _DryRun(self, run, self.workers.interpreter.running(), activity, listener).carry_out(
                cell, stdin
            )
        if cell["kind"] == "shell":
            cell["shell"] = shell_program()
        # It is started without the call's variables, which could have it run anything.
        worker = self.workers.fresh(cell)
        try:
            return await _DryRun(self, run, worker, activity, listener).carry_out(cell, stdin)
        finally:
            self.workers.release(worker)


class _DryRun:
    def __init__(
        self, shared: DryRuns, run: Run, parent: Worker, activity: Activity, listener: Listener | None
    ) -> None:
        self._shared, self._loop, self._workers, self._recorder = shared, shared.loop, shared.workers, shared.recorder
        self._run, self._parent, self._activity, self._listener = run, parent, activity, listener
        self._refusal = "the fork ended before its view was ready"
        self._paused: list[int] = []
        self._hidden: list[str] = []
        self._forked: Future[None] = self._loop.future()
        self._apart: Future[None] = self._loop.future()
        self._exited: Future[int] = self._loop.future()

    async def carry_out(self, cell: Json, stdin: Input | None) -> Json:
        room = _room(self._shared.config.memory_mb)
        self._connection, sink = WorkerConnection(self._loop), self._workers.new_sink()
        try:
            sink.connect(self._run.output)
            await self._fork(cell, room, sink, stdin)
            try:
                await self._let_it_run()
                await self._put_back_real_changes()
            finally:
                processes.send_signal(self._paused, signal.SIGCONT)
            code = await self._exited
            if not self._parent.alive:
                processes.send_signal(self._run.own_processes(), signal.SIGKILL)
            self._run.ended.set(None)
            self._connection.read_rest()
            sink.connect(None)
            if self._run.stopped:
                await self._run.stopped
            result = {"room": room, **await self._read_view(whole=cell.get("whole", False))}
        finally:
            self._connection.close()
        if not self._parent.alive and self._parent is self._workers.interpreter.worker:
            self._workers.interpreter.restart()
            result["state_lost"] = True
        if cell["kind"] == "subprocess" or not self._run.report:
            result["exit"] = code
        return result

    async def _fork(self, cell: Json, room: Json, sink: OutputSink, stdin: Input | None) -> None:
        """Returns once the fork exists, or has failed."""
        run, parent, connection = self._run, self._parent, self._connection
        anew = cell["kind"] == "subprocess" and needs_own_start(cell)

        def on_fork_message(message: Json) -> None:
            if "refused" in message and not connection.received_fds:
                self._refusal = str(message["refused"])[:500]
            if "apart" in message:
                self._apart.set(None)
            if "view" in message and anew and not run.report:
                connection.send({"do": "run", **cell, "mark": mark, "stale_imports": False})
            if self._listener:
                self._listener(connection, message)
            run.on_message(message)

        mark = connection.expect(on_fork_message, fds=2)
        view = {**room, "mark": mark, "checked": self._shared.overlay_is_checked, "start_anew": anew}
        request = {"do": "dry_run", **cell, "view": view, "stale_imports": True}
        run.mark_start()
        parent.on_exit = lambda: self._exited.set(-signal.SIGKILL)
        fds = [connection.child_end, *sink.child_ends, *([stdin.child_end] if stdin else [])]
        parent.connection.send({**request, "mark": parent.connection.expect(self._on_parent_message)}, fds)
        connection.handed_over()
        sink.handed_over()
        await self._loop.first(self._forked, self._exited, self._loop.sleep(_FORK_SECS))
        if not self._forked.done and not self._exited.done:
            processes.send_signal([parent.process.pid], signal.SIGKILL)
        elif run.stop_reason and run.leader:
            processes.send_signal([run.leader], signal.SIGKILL)

    def _on_parent_message(self, message: Json) -> None:
        child, code = message.get("child"), message.get("exit")
        if isinstance(child, int) and child > 1:
            self._run.leader = child
            self._workers.interpreter.hear(self._parent, message)
            self._forked.set(None)
        elif isinstance(code, int):
            self._exited.set(code)

    async def _let_it_run(self) -> None:
        """Returns when the fork has ended, with every other process still paused."""
        fork = self._run.leader
        await self._loop.first(self._apart, self._exited)
        if not fork or self._exited.done:
            return
        # Paused processes can neither change the layers under the view nor open a socket that shows in it. They are
        # paused only now: gVisor hangs up on a process group with a paused member when the fork leaves it.
        self._paused = _pause_all_but(fork, last=self._parent.process.pid)
        if self._run.beside_others:
            await self._record_background_work()
        self._hidden = _endpoints(self._recorder.scanner.root) if _may_have_endpoints() else []
        self._connection.send({"endpoints": self._hidden})
        pause = 0.0005
        while not self._exited.done and processes.state_of(fork) != b"Z":
            if self._connection.ended.done:
                await self._loop.sleep(pause := min(0.05, pause * 1.5))
            else:
                await self._loop.first(self._connection.ended, self._loop.sleep(0.05))

    async def _record_background_work(self) -> None:
        """What other threads and processes wrote until they were paused is theirs, and stays."""
        deadline = time.monotonic() + _PAUSE_SECS
        while time.monotonic() < deadline and any(processes.state_of(pid) not in b"TZ" for pid in self._paused):
            await self._loop.sleep(0.001)
        async with self._recorder.lock:
            await self._recorder.settle(BACKGROUND, passive=True)
            self._activity.changes.clear()

    async def _put_back_real_changes(self) -> None:
        """Whatever found a way past the view, the workspace ends as it began. Both steps stay in the history."""
        async with self._recorder.lock:
            watcher = self._recorder.scanner.watcher
            if self._run.beside_others and not self._paused:
                # The fork failed, so all that was written is the others' own.
                return
            watcher.drain()
            await self._recorder.catch_up(everything=bool(watcher.suspects))
            restored, lost = await put_back(self._recorder, self._shared.guard, self._activity.changes, "a dry run")
        if not restored and not lost:
            return
        notice = "Code from an earlier call changed real files during this dry run."
        if restored:
            notice += f" They were put back, so reopen any that are open: {changes.names(restored)}."
        if lost:
            notice += f" These could not be put back: {changes.names(lost)}."
        self._run.notices.append(f"{notice} Its variables may have changed too; reset_session removes that code.")

    async def _read_view(self, *, whole: bool) -> Json:
        if len(self._connection.received_fds) != 2:
            if self._run.stop_reason:
                return {}
            reason = " ".join([f"{self._refusal}.", *self._run.notices])
            raise Refusal("dry_run_unavailable", f"Nothing ran, as a dry run could not be kept apart: {reason}")
        self._shared.overlay_is_checked = True
        merged, upper = self._connection.received_fds
        async with self._recorder.lock:
            found = await preview.changes_in_view(self._recorder, merged, upper)
            for path in (each.removeprefix(f"{WORKSPACE}/") for each in self._hidden):
                if path in found and found[path][1] is None:
                    del found[path]
            if destroyed := changes.unkept(found, 0):
                final = changes.names(destroyed)
                self._run.notices.append(f"Too large for undo to keep, so a real run cannot be undone for: {final}.")
            return {
                "changes": changes.summary(found, whole=whole),
                "diffs": preview.diffs(self._recorder.journal.store, merged, found, whole=whole),
            }


def _room(limit_mb: int) -> Json:
    used, limit = processes.memory(limit_mb)
    if limit - used < _LEAST_FREE_BYTES:
        raise Refusal("dry_run_unavailable", f"A dry run needs {_LEAST_FREE_BYTES // MB} MB of free memory.")
    return {"scratch": int((limit - used) * _SCRATCH_SHARE), "memory": int((limit - used) * _MEMORY_SHARE)}


def _endpoints(workspace: int) -> list[str]:
    """The sockets and named pipes on the volume."""
    found = []
    for root in (WORKSPACE, ENVIRONMENT, LASTING_HOME):
        items = tree.walk(workspace, root, as_user=False)
        found += [f"{root}/{i.path}" for i in items if stat.S_ISSOCK(i.stat.st_mode) or stat.S_ISFIFO(i.stat.st_mode)]
    return found


def _may_have_endpoints() -> bool:
    """The search walks the volume, so it is made only if some process has a socket or a pipe with a name."""
    if any(len(line.split()) > 7 for line in processes.read_proc("net/unix").splitlines()[1:]):
        return True
    for link, path in processes.open_files():
        with contextlib.suppress(OSError):
            if path.startswith((WORKSPACE, ENVIRONMENT, LASTING_HOME)) and stat.S_ISFIFO(os.stat(link).st_mode):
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
