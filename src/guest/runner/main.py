"""The process that runs user code: waits for a request, carries it out, answers."""

from __future__ import annotations

import os
import sys

from ..hints import Json
from ..layout import WORKSPACE
from . import adapt, cell
from .wire import Wire


def main() -> None:
    wire = Wire(3)
    adapt.install()
    cell.prepare()
    os.chdir(WORKSPACE)
    while True:
        request, fds = wire.receive()
        wire.mark = request.get("mark", b"")
        if request["do"] == "run":
            _run(request, fds, wire)
        elif request["do"] == "dry_run":
            _dry_run(request, fds, wire)
        else:
            from . import introspection

            answer = getattr(introspection, request["do"])(request)
            if wire.mark:
                wire.send(answer)


def _run(request: Json, fds: list[int], wire: Wire) -> None:
    report, forked = cell.run(request, fds[0] if fds else None, wire)
    if not forked:
        try:
            wire.send({"done": report})
        except OSError:
            forked = True
    code = report.get("exit_code", 0)
    if request["kind"] == "subprocess":
        # The ordinary way out, which joins threads, runs atexit and flushes files.
        sys.exit(code)
    if forked:
        os._exit(code)


def _dry_run(request: Json, fds: list[int], wire: Wire) -> None:
    with adapt.standard_library():
        from . import fork

    private = fork.into_view(request, fds, wire)
    if private is None:
        return
    try:
        if request["kind"] == "shell":
            private.send({"done": {"exit_code": fork.run_shell(request)}})
        else:
            _run(request, fds[3:], private)
    except SystemExit:
        raise
    except BaseException:
        os._exit(1)
    os._exit(0)
