"""The Python processes that run user code: the session's persistent one, and a spare for the next fresh run."""

from __future__ import annotations

import os
import sys

from ...shared.cpython import signal
from ...shared.layout import BOOT, ENVIRONMENT, NO_USER_BASE
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import processes
from ..core.children import Children, Process
from ..core.config import Config
from ..core.loop import Callback, Future, Lock, Loop
from ..packages import environment
from .output_sink import BackgroundOutput, OutputSink
from .worker_connection import WorkerConnection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...loader import Bundle

_PRELOAD_SECS = 120


class Worker:
    def __init__(self, loop: Loop, process: Process, sink: OutputSink, connection: WorkerConnection) -> None:
        self._loop, self.process, self.sink, self.connection = loop, process, sink, connection
        self.used = False
        # By its own word: it has threads or timers that work between cells.
        self.goes_on = False
        self.generation = -1
        # What the screen has learnt of this worker's names.
        self.aliases: dict[str, str] = {}
        # One slot, not a list of waiters, which would grow with every call of a long session.
        self.on_exit: Callback = lambda: None
        process.exit.then(lambda: self.on_exit())

    @property
    def alive(self) -> bool:
        return not self.process.exit.done

    def retire(self) -> None:
        if self.alive:
            processes.send_signal([self.process.pid], signal.SIGKILL)
        self.connection.close()

    async def ask(self, request: dict[str, object], seconds: float, fds: list[int] | None = None) -> dict[str, object]:
        """For an idle worker. Empty if it does not answer in time."""
        answer: Future[dict[str, object]] = self._loop.future()
        self.connection.send({**request, "mark": self.connection.expect(answer.set)}, fds)
        self.on_exit = lambda: answer.set({})
        await self._loop.first(answer, self._loop.sleep(seconds if self.alive else 0))
        return answer.value if answer.done else {}


class Workers:
    """Making it starts the persistent worker."""

    def __init__(self, loop: Loop, config: Config, children: Children, bundle: Bundle) -> None:
        self._loop, self._config, self._children, self._bundle = loop, config, children, bundle
        self.background_output = BackgroundOutput()
        # Held while the persistent worker has a request.
        self.busy = Lock(loop)
        # The request may take any time, unlike the short ones that the supervisor makes of its own accord.
        self.in_cell = False
        # The processes that work for the supervisor, and are no run's.
        self.helping: set[int] = set()
        # Held while one of those may exist whose pid is not yet known.
        self.forking = Lock(loop)
        self._spare: Worker | None = None
        # The exit code of a persistent worker that died between two calls.
        self._unreported_exit: int | None = None
        self.persistent = self.start()
        self._preloading = False

    async def preload(self) -> bool:
        """Says whether it came to its end before any code did."""
        self._preloading = True
        await self.persistent.ask({"do": "preload", "modules": self._config.preload}, _PRELOAD_SECS)
        # A pause can come between the worker's answer and its being read, and no later request would end that one.
        self.pause_preloading(paused=False)
        ended, self._preloading = self._preloading, False
        return ended

    def pause_preloading(self, *, paused: bool) -> None:
        if self._preloading and self.persistent.alive:
            processes.send_signal([self.persistent.process.pid], signal.SIGSTOP if paused else signal.SIGCONT)

    def end_preloading(self, code: str) -> None:
        """Code that names none of the libraries does not wait for them. An import cannot be left half done."""
        if self._preloading:
            self.pause_preloading(paused=False)
            self._preloading = False
            if not any(name.partition(".")[0] in code for name in self._config.preload):
                self.restart()

    def in_use(self) -> _InUse:
        """Holds the persistent worker for code of the user's."""
        return _InUse(self)

    def new_sink(self) -> OutputSink:
        return OutputSink(self._loop, self.background_output)

    def launch(self, python: list[str], entry: str, env: dict[str, str], fds: list[int]) -> Process:
        """Starts an entry of the `worker` package. It reads its code from descriptor 4."""
        code = memory_file(self._bundle.for_worker())
        try:
            # Started in `/`, so that no module of the workspace shadows one that the worker needs.
            return self._children.start([*python, "-c", BOOT % f"worker.{entry}"], env, "/", [*fds, code])
        finally:
            os.close(code)

    def start(self, env: dict[str, str] | None = None) -> Worker:
        """Without `env`, it runs nothing of the session's before its first cell: see worker/venv.py."""
        environment.ensure(self._config)
        sink, connection = self.new_sink(), WorkerConnection(self._loop)
        nothing = os.open(os.devnull, os.O_RDONLY)
        fds, variables = [nothing, *sink.child_ends, connection.child_end], environment.variables(self._config)
        if env:
            process = self.launch([f"{ENVIRONMENT}/bin/python"], "main", {**variables, **env}, fds)
        else:
            process = self.launch([sys.executable], "main", {"PYTHONUSERBASE": NO_USER_BASE, **variables}, fds)
        os.close(nothing)
        sink.handed_over()
        connection.handed_over()
        return Worker(self._loop, process, sink, connection)

    def restart(self) -> None:
        self.persistent.retire()
        self.persistent = self.start()

    def running(self) -> Worker:
        """The persistent worker, started anew if it has died."""
        if not self.persistent.alive:
            if self.persistent.used:
                self._unreported_exit = self.persistent.process.exit.value
            self.restart()
        return self.persistent

    def take_unreported_exit(self) -> int | None:
        code, self._unreported_exit = self._unreported_exit, None
        return code

    def fresh(self, cell: Json) -> Worker:
        """A worker that no code has touched."""
        if cell.get("last") and self.persistent.alive and not self.persistent.used:
            # The sandbox ends after this run, so its persistent worker will not be missed.
            return self.persistent
        taken, self._spare = self._spare, None
        if taken and taken.alive:
            return taken
        if taken:
            taken.retire()
        return self.start()

    def release(self, worker: Worker) -> None:
        """Ends a fresh worker. A session that wanted one may want another, which is started after the reply."""
        worker.retire()
        if worker is not self.persistent:
            self._loop.later(0.02, self._prepare_spare)

    def _prepare_spare(self) -> None:
        self._spare = self._spare or self.start()

    def discard_spare(self) -> None:
        if self._spare:
            self._spare.retire()
            self._spare = None

    def idle_pids(self) -> set[int]:
        return {each.process.pid for each in (self.persistent, self._spare) if each and each.alive}

    def has_background_work(self) -> bool:
        """Whether code that an earlier call began may still be running."""
        if self.persistent.alive and self.persistent.goes_on:
            return True
        return bool(processes.pids() - self.idle_pids() - self.helping)

    async def packages_changed(self, modules: set[str]) -> list[str]:
        """Returns a notice if the persistent worker holds an old version of one of these modules."""
        self.discard_spare()
        hint = "Call reset_session to load the new state (variables are lost), or use mode `subprocess`."
        request: Json = {"do": "packages_changed", "modules": sorted(modules)}
        if self.in_cell:
            self._loop.spawn(self._tell_when_free(request))
            return [f"The running job keeps the versions that it has already imported. {hint}"]
        if not self.persistent.used:
            # Nothing in it can be stale, and it may still be preloading.
            self.persistent.connection.send(request)
            return []
        async with self.busy:
            answer = await self.persistent.ask(request, 5)
        stale = answer.get("stale")
        if not stale or not isinstance(stale, list):
            return []
        return [
            f"Already imported, so the interpreter keeps the old version of: {', '.join(map(str, stale[:20]))}. {hint}"
        ]

    async def close_databases(self, paths: list[str]) -> None:
        if self.persistent.used and self.persistent.alive and not self.in_cell:
            async with self.busy:
                await self.persistent.ask({"do": "close_databases", "paths": paths}, 60)

    async def _tell_when_free(self, request: Json) -> None:
        async with self.busy:
            self.persistent.connection.send(request)


class _InUse:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def __aenter__(self) -> None:
        await self._workers.busy.acquire()
        self._workers.in_cell = True

    async def __aexit__(self, *_: object) -> None:
        self._workers.in_cell = False
        self._workers.busy.release()


def needs_own_start(cell: Json) -> bool:
    """Variables that are read at start rule out a worker that has started."""
    return any(name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_")) for name in cell.get("env", ()))
