"""The process that runs user code: waits for a request, carries it out, answers."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from ..shared import cpython
from ..shared.layout import HASH_SEED, WORKSPACE
from ..shared.typing_lite import Json
from . import adapt
from .cell import Cells
from .display import Display
from .hooks import Hooks, works_between_cells
from .importing import StandardLibrary
from .protocol import Protocol
from .streams import StandardStreams
from .venv import Venv

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..loader import Bundle
    from .introspection import Introspection


def main(bundle: Bundle) -> None:
    worker = Worker(bundle)
    # This also keeps the worker, and all that it holds, until the user's threads and exit handlers have run.
    atexit.register(worker.close)
    os.chdir(WORKSPACE)
    if os.environ.get("PYTHONHASHSEED") == HASH_SEED:
        del os.environ["PYTHONHASHSEED"]
    worker.serve()


class Worker:
    """Builds and owns all of the process's state. Nothing that it holds refers back to it."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._venv = Venv()
        self._protocol = Protocol(3)
        self._stdlib = StandardLibrary()
        self._streams = StandardStreams()
        display = Display(self._protocol, self._stdlib)
        adapt.install(display)
        self._cells = Cells(self._stdlib, self._streams, display)
        # Last, since it notes what `builtins` and the import system are like without the user's changes.
        self._hooks = Hooks()
        self._introspection: Introspection | None = None
        # In a dry run: what has lost its descriptors or threads, and must not be finalised.
        self._abandoned: list[object] = []

    def serve(self) -> None:
        while True:
            request, fds = self._protocol.receive()
            self._protocol.mark = request.get("mark", b"")
            if request["do"] == "run":
                self._run(request, fds, self._protocol)
            elif request["do"] == "dry_run":
                self._dry_run(request, fds)
            elif request["do"] == "save":
                self._save(request, fds[0])
            elif request["do"] == "plain_changes":
                self._plain_changes(request)
            elif request["do"] == "load":
                self._load(request, self._protocol)
            else:
                self._introspect(request)

    def close(self) -> None:
        self._streams.stop_batching()

    def _introspect(self, request: Json) -> None:
        if self._introspection is None:
            with self._stdlib.only():
                from .introspection import Introspection

            self._introspection = Introspection(self._cells, self._venv, self._stdlib)
        answer = getattr(self._introspection, request["do"])(request)
        if self._protocol.mark:
            self._protocol.send(answer)

    def _enter_session(self) -> None:
        self._venv.activate()
        self._cells.note_initial()
        self._hooks.observers.resume()

    def _plain_changes(self, request: Json) -> None:
        quiet = self._hooks.quiet
        quiet.begin()
        try:
            with self._stdlib.only():
                from .variables import plain

            answer = plain.changes(request, self._cells, quiet)
        except Exception:
            answer = {}
        quiet.end(in_view=False)
        self._protocol.send(answer)

    def _save(self, request: Json, fd: int) -> None:
        """The fork has no exit signal, so that neither a handler nor a wait of the user's meets it."""
        hooks = self._hooks
        hooks.quiet.begin()
        with self._stdlib.only():
            from ..shared import linux

        # A fork drops what the other threads had for themselves, and the finalisers would reach real files.
        everything = gc.get_objects() if cpython.thread_count() else None
        try:
            with hooks.at_fork:
                pid = linux.fork(0)
        except OSError:
            pid = -1
        if pid == 0:
            try:
                loaded = set(sys.modules)
                with self._stdlib.only():
                    from .variables.saving import save

                save(request, fd, self._cells, hooks, loaded)
            finally:
                os._exit(0)
        del everything
        os.close(fd)
        hooks.quiet.end(in_view=False)
        self._protocol.send({"child": pid})

    def _load(self, request: Json, protocol: Protocol) -> None:
        with self._stdlib.only():
            from .variables.loading import load

        self._enter_session()
        outcome = load(request, self._cells, protocol)
        self._hooks.observers.suspend()
        protocol.send({**outcome, "has_background_work": works_between_cells()})

    def _run(self, request: Json, fds: list[int], protocol: Protocol) -> None:
        self._enter_session()
        report, forked = self._cells.run(request, fds[0] if fds else None, protocol)
        if request["kind"] == "inline":
            self._hooks.observers.suspend()
        if not forked:
            try:
                protocol.send({"done": report, "has_background_work": works_between_cells()})
            except OSError:
                forked = True
        code = report.get("exit_code", 0)
        if request["kind"] == "subprocess":
            # Preloading froze `__main__` too, and what is frozen is never finalised.
            gc.unfreeze()
            # The ordinary way out, which joins threads, runs atexit and flushes files.
            sys.exit(code)
        if forked:
            os._exit(code)

    def _dry_run(self, request: Json, fds: list[int]) -> None:
        hooks = self._hooks
        hooks.quiet.begin()
        with self._stdlib.only():
            from . import fork

        self._streams.flush()
        had_threads = cpython.thread_count() > 0
        private = fork.into_view(request, fds, self._protocol, hooks.at_fork, self._abandoned)
        if private is None:
            hooks.quiet.end(in_view=False)
            return
        # The old loop's descriptors lead nowhere here, and the collector would try to close it.
        self._abandoned.append(self._cells.event_loop)
        self._cells.event_loop = None
        hooks.quiet.end(in_view=True)
        try:
            if "load" in request:
                self._load(request["load"], private)
            fork.bound_memory(request["view"]["memory"])
            if request["kind"] == "shell":
                private.send({"done": {"exit_code": fork.run_shell(request, self._stdlib)}})
            elif request["view"]["start_anew"]:
                fork.start_anew(self._bundle.for_worker(), request["env"], private, fds[3:])
            else:
                hooks.at_fork.run_for_libraries()
                fork.reconcile_sqlite()
                cpython.disown_pools(gc.get_objects() if had_threads else [])
                self._run(request, fds[3:], private)
        except SystemExit:
            raise
        except BaseException:
            os._exit(1)
        os._exit(0)
