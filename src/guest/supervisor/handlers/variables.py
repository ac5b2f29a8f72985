"""Loading and saving the session's variables."""

from __future__ import annotations

from ...shared.typing_lite import Json
from ..core.channel import Request
from ..execution.run import Run
from ..history import changes
from ..history.activities import Activity
from ..history.changes import Changes
from ..history.put_back import put_back
from ..services import Services
from ..variables import wording
from ..variables.load import Load


async def save(services: Services, _: Request) -> Json:
    """Before the sandbox is stopped."""
    await services.recorder.stored()
    await services.recorder.database.committed()
    if services.variables.enabled:
        services.variables.end_load()
    await services.variables.save_at_the_end()
    await services.recorder.database.committed()
    services.recorder.database.fold_log()
    return {}


async def load(services: Services, request: Request) -> Json:
    persistence = services.variables
    run = services.runs.active[request.id] = Run(
        services.loop, services.runs, services.capture(request.id, spill=False)
    )
    try:
        services.runs.require_no_dry_run()
        await persistence.settled()
        alone = not services.workers.has_background_work() and not services.recorder.activities
        activity = Activity(services.recorder, "loading the saved variables", dry=True)
        async with activity, services.interpreter:
            if "reviewed" in request.args:
                services.tool_writes.accept(request.args["reviewed"], forget=False)
            notices = await _load(services, run) if persistence.awaits_loading else []
        if activity.changes:
            notices += await _undo_imports(services, activity.changes, alone=alone and len(services.runs.active) == 1)
    finally:
        del services.runs.active[request.id]
        run.ended.set(None)
        services.runs.forget_pids()
        request.before_reply = await run.output.finish()
    return {"notices": notices, "stopped": run.stop_reason} if run.stop_reason else {"notices": notices}


async def _undo_imports(services: Services, made: Changes, *, alone: bool) -> list[str]:
    """The user's modules run again as they are imported, and may write over later work."""
    restored: list[str] = []
    if alone:
        async with services.recorder.lock:
            overwritten = {path: sides for path, sides in made.items() if sides[0]}
            restored, _ = await put_back(services.recorder, services.guard, overwritten, "loading variables")
    cause = "Loading the variables imported your modules again."
    others = sorted(made.keys() - set(restored))
    return [
        *([f"{cause} What that overwrote was put back: {changes.names(restored)}."] if restored else []),
        *([f"{cause} These changed meanwhile, which undo covers: {changes.names(others)}."] if others else []),
    ]


async def _load(services: Services, run: Run) -> list[str]:
    persistence, states = services.variables, services.variables.states
    state, manifest = states.latest, persistence.manifest()
    lost: list[Json] = []
    differences: list[str] = []
    if manifest:
        attempts = persistence.new_load(manifest)
        while not await _attempt(services, run, attempts) and not run.stop_reason and attempts.blame():
            run.begin_again()
        persistence.end_load()
        if run.stop_reason and not attempts.done.done:
            return []
        lost = ([] if persistence.is_reported else manifest["lost"]) + attempts.lost()
        differences = wording.differences(
            "Not as before", None if persistence.is_reported else manifest, attempts.differences
        )
    services.interpreter.running()
    services.interpreter.enter(manifest["aliases"] if manifest else {})
    persistence.saver.forget_interpreter()
    notices = (
        [] if persistence.is_reported else _describe(services, state, manifest, is_exact=not (lost or differences))
    )
    persistence.is_reported = False
    if state["until"]:
        states.add(persistence.last_change(), state["snapshot"], state["from"])
    notices += wording.losses("Did not come back", lost) + differences
    return notices + ([wording.REBUILD] if lost or differences or state["until"] else [])


async def _attempt(services: Services, run: Run, load: Load) -> bool:
    worker = services.interpreter.running()
    run.mark_start()
    run.leader = worker.process.pid
    mark = worker.connection.expect(lambda message: load.on_message(worker.connection, message))
    worker.connection.send({"do": "load", "mark": mark, **load.begin(run)})
    await services.loop.first(load.done, worker.process.exit)
    run.ended.set(None)
    if run.stopped:
        await run.stopped
    services.interpreter.hear(worker, load.done.value if load.done.done else {})
    return load.done.done


def _describe(services: Services, state: Json, manifest: Json | None, *, is_exact: bool) -> list[str]:
    if state["snapshot"] and not manifest:
        return [f"The saved variables are damaged, so there are none. {wording.REBUILD}"]
    later = services.recorder.calls.find("since > ? AND kind = 'inline' ORDER BY since", state["after"])
    notices = [f"What these calls did to variables had not been saved: {wording.calls(later)}."] if later else []
    if not manifest or not state["from"]:
        return notices
    when = f"after the call `{state['from']['code']}`"
    if is_exact and not later:
        return [f"Variables are back as they were {when}."]
    return [f"Variables were loaded from {when}, and the next notices say what differs.", *notices]
