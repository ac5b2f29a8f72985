"""The Python processes that run user code: the session's persistent one, and a spare for the next fresh run."""

from __future__ import annotations

import os
import sys

from ...shared.layout import BOOT, ENVIRONMENT, HASH_SEED, NO_USER_BASE
from ...shared.linux import memory_file
from ...shared.typing_lite import Json
from ..core import processes
from ..core.children import Children, Process
from ..core.config import Config
from ..core.descriptor import Descriptor
from ..core.loop import Lock, Loop
from ..packages import environment
from .interpreter import LIVE, Interpreter
from .output_sink import BackgroundOutput, OutputSink
from .worker import Worker
from .worker_connection import WorkerConnection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...loader import Bundle


class Workers:
    """Making it starts the persistent worker."""

    def __init__(self, loop: Loop, config: Config, children: Children, bundle: Bundle) -> None:
        self._loop, self._config, self._children, self._bundle = loop, config, children, bundle
        self.background_output = BackgroundOutput()
        # The processes that work for the supervisor, and are no run's.
        self.helping: set[int] = set()
        # The installer, while it only works out a plan, and so runs none of the user's code.
        self.resolver = 0
        # Held while one of those may exist whose pid is not yet known.
        self.forking = Lock(loop)
        self._spare: Worker | None = None
        self.interpreter = Interpreter(loop, lambda: self.start(for_variables=True), config.preload)

    def new_sink(self) -> OutputSink:
        return OutputSink(self._loop, self.background_output)

    def launch(self, python: list[str], entry: str, env: dict[str, str], fds: list[int]) -> Process:
        """Starts an entry of the `worker` package. It reads its code from descriptor 4."""
        with Descriptor(memory_file(self._bundle.for_worker())) as code:
            # Started in `/`, so that no module of the workspace shadows one that the worker needs.
            return self._children.start([*python, "-c", BOOT % f"worker.{entry}"], env, "/", [*fds, code])

    def start(self, env: dict[str, str] | None = None, *, for_variables: bool = False) -> Worker:
        """Without `env`, it runs nothing of the session's before its first cell: see worker/venv.py."""
        environment.ensure(self._config)
        sink, connection = self.new_sink(), WorkerConnection(self._loop)
        nothing = os.open(os.devnull, os.O_RDONLY)
        fds, variables = [nothing, *sink.child_ends, connection.child_end], environment.variables(self._config)
        if env:
            process = self.launch([f"{ENVIRONMENT}/bin/python"], "main", {**variables, **env}, fds)
        else:
            ours = {"PYTHONUSERBASE": NO_USER_BASE} | ({"PYTHONHASHSEED": HASH_SEED} if for_variables else {})
            process = self.launch([sys.executable], "main", ours | variables, fds)
        os.close(nothing)
        sink.handed_over()
        connection.handed_over()
        return Worker(self._loop, process, sink, connection)

    def fresh(self, cell: Json) -> Worker:
        """A worker that no code has touched."""
        if cell.get("last") and self.interpreter.worker.alive and self.interpreter.state != LIVE:
            # The sandbox ends after this run, so its persistent worker will not be missed.
            return self.interpreter.worker
        if cell["kind"] == "inline":
            return self.start(for_variables=True)
        taken, self._spare = self._spare, None
        if taken and taken.alive:
            return taken
        if taken:
            taken.retire()
        return self.start()

    def release(self, worker: Worker) -> None:
        """Ends a fresh worker. A session that wanted one may want another, which is started after the reply."""
        worker.retire()
        if worker is not self.interpreter.worker:
            self._loop.later(0.02, self._prepare_spare)

    def _prepare_spare(self) -> None:
        self._spare = self._spare or self.start()

    def discard_spare(self) -> None:
        if self._spare:
            self._spare.retire()
            self._spare = None

    def _waiting(self) -> list[Worker]:
        workers = self.interpreter.worker, self._spare, *self.interpreter.preloading.workers
        return [each for each in workers if each and each.alive]

    def idle_pids(self) -> set[int]:
        return {each.process.pid for each in self._waiting()}

    def pause_idle(self) -> bool:
        """For between runs. Says whether the kernel had them all stopped already, whatever they had reported."""
        workers = self._waiting()
        if self.interpreter.has_background_work or any(each.unanswered for each in workers):
            return False
        # A library's own threads may have work to do between cells.
        if any(processes.thread_count(each.process.pid) != 1 for each in workers):
            return False
        running = [each for each in workers if processes.state_of(each.process.pid) != b"T"]
        for each in running:
            each.pause()
        return not running

    def has_background_work(self) -> bool:
        """Whether code that an earlier call began may still be running."""
        if self.interpreter.has_background_work:
            return True
        others = processes.pids() - self.idle_pids() - self.helping
        if others and self.resolver:
            return any(pid in others and session != self.resolver for pid, (_, session) in processes.lineage().items())
        return bool(others)

    async def packages_changed(self, modules: set[str]) -> list[str]:
        self.discard_spare()
        return await self.interpreter.packages_changed(modules)


def needs_own_start(cell: Json) -> bool:
    """Variables that are read at start rule out a worker that has started."""
    return any(name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_")) for name in cell.get("env", ()))
