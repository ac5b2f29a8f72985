"""The process that runs user code: waits for a request, carries it out, answers."""

from __future__ import annotations

import os
import sys

from ..shared.layout import WORKSPACE
from ..shared.typing_lite import Json
from . import adapt, cell
from .hooks import Hooks, works_between_cells
from .protocol import Wire
from .venv import venv


def main() -> None:
    wire = Wire(3)
    adapt.install()
    cell.prepare()
    hooks = Hooks()
    os.chdir(WORKSPACE)
    while True:
        request, fds = wire.receive()
        wire.mark = request.get("mark", b"")
        if request["do"] == "run":
            _run(request, fds, wire, hooks)
        elif request["do"] == "dry_run":
            _dry_run(request, fds, wire, hooks)
        else:
            with adapt.standard_library():
                from . import introspection

            answer = getattr(introspection, request["do"])(request)
            if wire.mark:
                wire.send(answer)


def _run(request: Json, fds: list[int], wire: Wire, hooks: Hooks) -> None:
    venv.activate()
    hooks.observers.resume()
    report, forked = cell.run(request, fds[0] if fds else None, wire)
    if request["kind"] == "inline":
        hooks.observers.suspend()
    if not forked:
        try:
            wire.send({"done": report, "goes_on": works_between_cells()})
        except OSError:
            forked = True
    code = report.get("exit_code", 0)
    if request["kind"] == "subprocess":
        # The ordinary way out, which joins threads, runs atexit and flushes files.
        sys.exit(code)
    if forked:
        os._exit(code)


def _dry_run(request: Json, fds: list[int], wire: Wire, hooks: Hooks) -> None:
    hooks.quiet.begin()
    with adapt.standard_library():
        from . import fork

    private = fork.into_view(request, fds, wire, hooks.at_fork)
    hooks.quiet.end(in_view=private is not None)
    if private is None:
        return
    try:
        if request["kind"] == "shell":
            private.send({"done": {"exit_code": fork.run_shell(request)}})
        elif request["view"]["start_anew"]:
            fork.start_anew(request["env"], private, fds[3:])
        else:
            hooks.at_fork.run_for_libraries()
            fork.reconcile_sqlite()
            _run(request, fds[3:], private, hooks)
    except SystemExit:
        raise
    except BaseException:
        os._exit(1)
    os._exit(0)
