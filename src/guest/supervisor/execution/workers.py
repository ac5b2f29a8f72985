"""The Python processes that run user code: the session's lasting one, and a spare for the next fresh run."""

from __future__ import annotations

import os
import sys

from ...shared.cpython import signal
from ...shared.layout import BOOT, ENVIRONMENT, NO_USER_BASE
from ...shared.linux import memory_file
from ...shared.typing_lite import Any, Json
from ..core import loop, processes
from ..core.config import config
from ..packages import environment
from .output_sink import Outlet
from .worker_connection import Link


def launch(python: list[str], entry: str, env: dict[str, str], fds: list[int]) -> processes.Process:
    """Starts an entry of the `worker` package. It reads its code from descriptor 4."""
    bundle: Any = sys.meta_path[-1]
    code = memory_file(bundle.for_worker())
    try:
        # Started in `/`, so that no module of the workspace shadows one that the worker needs.
        return processes.Process([*python, "-c", BOOT % f"worker.{entry}"], env, "/", [*fds, code])
    finally:
        os.close(code)


class Interpreter:
    """Without `env`, it runs nothing of the session's before its first cell: see worker/venv.py."""

    def __init__(self, env: dict[str, str] | None = None, preload: list[str] | None = None) -> None:
        environment.ensure()
        self.outlet, self.link = Outlet(), Link()
        self.used = False
        # By its own word: it has threads or timers that work between cells.
        self.goes_on = False
        self.generation = -1
        # What the screen has learnt of this interpreter's names.
        self.aliases: dict[str, str] = {}
        nothing = os.open(os.devnull, os.O_RDONLY)
        fds = [nothing, *self.outlet.child_ends, self.link.child_end]
        if env:
            self.process = launch([f"{ENVIRONMENT}/bin/python"], "main", {**environment.variables(), **env}, fds)
        else:
            self.process = launch(
                [sys.executable], "main", {"PYTHONUSERBASE": NO_USER_BASE, **environment.variables()}, fds
            )
        os.close(nothing)
        # One slot, not a list of waiters, which would grow with every call of a long session.
        self.on_exit: loop.Callback = lambda: None
        self.process.exit.then(lambda: self.on_exit())
        self.outlet.handed_over()
        self.link.handed_over()
        if preload:
            self.link.send({"do": "preload", "modules": preload})

    @property
    def alive(self) -> bool:
        return not self.process.exit.done

    def retire(self) -> None:
        if self.alive:
            processes.send_signal([self.process.pid], signal.SIGKILL)
        self.link.close()

    async def ask(self, request: dict[str, object], seconds: float) -> dict[str, object]:
        """For an idle interpreter. Empty if it does not answer in time."""
        answer: loop.Future[dict[str, object]] = loop.Future()
        self.link.send({**request, "mark": self.link.expect(answer.set)})
        self.on_exit = lambda: answer.set({})
        await loop.first(answer, loop.sleep(seconds if self.alive else 0))
        return answer.value if answer.done else {}


live: Interpreter
# Held while the lasting interpreter has a request.
busy = loop.Lock()
_spare: Interpreter | None = None
# The processes that work for `helpers`, which are no run's.
helping: set[int] = set()
# The exit code of a lasting interpreter that died between two calls.
_unreported_exit: int | None = None


def start() -> None:
    global live
    live = Interpreter(preload=config.preload)


def restart() -> None:
    global live
    live.retire()
    live = Interpreter()


def lasting() -> Interpreter:
    global _unreported_exit
    if not live.alive:
        if live.used:
            _unreported_exit = live.process.exit.value
        restart()
    return live


def take_unreported_exit() -> int | None:
    global _unreported_exit
    code, _unreported_exit = _unreported_exit, None
    return code


def needs_own_start(cell: Json) -> bool:
    """Variables that are read at start rule out an interpreter that has started."""
    return any(name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_")) for name in cell.get("env", ()))


def fresh(cell: Json) -> Interpreter:
    """An interpreter that no code has touched."""
    global _spare
    if cell.get("last") and live.alive and not live.used:
        # The sandbox ends after this run, so its lasting interpreter will not be missed.
        return live
    taken, _spare = _spare, None
    if taken and taken.alive:
        return taken
    if taken:
        taken.retire()
    return Interpreter()


def release(interpreter: Interpreter) -> None:
    """Ends a fresh interpreter. A session that wanted one may want another, which is started after the reply."""
    interpreter.retire()
    if interpreter is not live:
        loop.later(0.02, _prepare_spare)


def _prepare_spare() -> None:
    global _spare
    _spare = _spare or Interpreter()


def discard_spare() -> None:
    global _spare
    if _spare:
        _spare.retire()
        _spare = None


def idle_pids() -> set[int]:
    return {each.process.pid for each in (live, _spare) if each and each.alive}


def has_background_work() -> bool:
    """Whether code that an earlier call began may still be running."""
    return (live.alive and live.goes_on) or bool(processes.pids() - idle_pids() - helping)


async def packages_changed(modules: set[str]) -> list[str]:
    """Returns a notice if the lasting interpreter holds an old version of one of these modules."""
    discard_spare()
    mend = "Call reset_session to load the new state (variables are lost), or use mode `subprocess`."
    request: Json = {"do": "packages_changed", "modules": sorted(modules)}
    if busy.held:
        loop.spawn(_tell_when_free(request))
        return [f"The running job keeps the versions that it has already imported. {mend}"]
    if not live.used:
        # Nothing in it can be stale, and it may still be preloading.
        live.link.send(request)
        return []
    async with busy:
        answer = await live.ask(request, 5)
    stale = answer.get("stale")
    if not stale or not isinstance(stale, list):
        return []
    return [f"Already imported, so the interpreter keeps the old version of: {', '.join(map(str, stale[:20]))}. {mend}"]


async def close_databases(paths: list[str]) -> None:
    if live.used and live.alive and not busy.held:
        async with busy:
            await live.ask({"do": "close_databases", "paths": paths}, 60)


async def _tell_when_free(request: Json) -> None:
    async with busy:
        live.link.send(request)
