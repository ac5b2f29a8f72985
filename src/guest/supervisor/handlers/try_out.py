"""Chooses the interpreter for a dry run: a fork of the live one, or a new one with the saved variables."""

from __future__ import annotations

import os
import signal

from ...shared.typing_lite import Json
from ..core import processes
from ..core.errors import Refusal
from ..execution.executor import Input
from ..execution.run import Run
from ..execution.stalls import Stall
from ..history.activities import Activity
from ..services import Services
from ..variables import memory, wording

# Libraries whose pools of threads wait for ever in a fork.
_POOLS = (b"polars", b"libgomp", b"libomp", b"libiomp", b"libtbb", b"tokenizers")
_IDLE_SECS = 2


async def try_out(
    services: Services, run: Run, cell: Json, stdin: Input | None, activity: Activity, reviewed: int | None
) -> Json:
    persistence, inline = services.variables, cell["kind"] == "inline"
    pools = inline and not persistence.awaits_loading and _has_pools(services.interpreter.running().process.pid)
    # A fork that saves would stand still meanwhile, and pass for one that hangs.
    await (persistence.save_now() if pools else persistence.settled())
    async with services.interpreter:
        if run.stop_reason:
            run.ended.set(None)
            return {}
        if reviewed is not None:
            services.tool_writes.accept(reviewed, forget=False)
        manifest = (
            persistence.manifest() if inline and persistence.enabled and (pools or persistence.awaits_loading) else None
        )
        if manifest and (not pools or _will_do(services, manifest, cell["code"])):
            return await _with_saved_variables(services, run, cell, activity, manifest, live=not pools)
        stuck = services.loop.spawn(_stop_if_stuck(services, run)) if pools else None
        result = await services.dry_runs.launch(run, cell, stdin, activity, live=inline)
    if stuck and stuck.done and stuck.value:
        raise Refusal(
            "dry_run_unavailable",
            f"The code stood still for {_IDLE_SECS} s, and nothing was changed. It probably waits for the threads of a "
            "library such as polars, which a dry run lacks. Saved variables could not stand in for the live ones.",
        )
    return result


def _has_pools(pid: int) -> bool:
    try:
        threads = len(os.listdir(f"/proc/{pid}/task"))
    except OSError:
        return False
    maps = processes.read_proc(f"{pid}/maps") if threads > 1 else b""
    return any(name in maps for name in _POOLS)


def _will_do(services: Services, manifest: Json, code: str) -> bool:
    """Whether the saved variables are current, fit beside the live ones, and include all that the code names."""
    words = wording.words(code)
    return (
        not services.variables.states.latest["until"]
        and sum(manifest["chunks"].values()) < memory.spare(services.config.memory_mb) // 2
        and not any(entry["name"] in words for entry in manifest["lost"])
    )


async def _with_saved_variables(
    services: Services, run: Run, cell: Json, activity: Activity, manifest: Json, *, live: bool
) -> Json:
    """They are loaded inside the view, since that runs code of the session's."""
    load = services.variables.new_load(manifest)
    while True:
        request = {**cell, "load": load.begin(run)}
        result = await services.dry_runs.launch(run, request, None, activity, live=live, listener=load.on_message)
        if load.done.done or run.stop_reason:
            break
        if not load.blame():
            raise Refusal("dry_run_unavailable", "Nothing ran, as the saved variables could not be loaded.")
        run.begin_again()
    if load.done.done:
        run.notices += wording.losses("This dry run had the saved variables, without", manifest["lost"] + load.lost())
        run.notices += wording.differences("This dry run had the saved variables, so", manifest, load.differences)
    return result


async def _stop_if_stuck(services: Services, run: Run) -> bool:
    stall = Stall(idle_secs=_IDLE_SECS, busy_secs=float("inf"))
    while not run.ended.done:
        if run.leader and not run.report and stall.is_stuck(own := run.own_processes()):
            processes.send_signal(own, signal.SIGKILL)
            return True
        await services.loop.sleep(0.1)
    return False
